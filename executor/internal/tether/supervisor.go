package tether

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// inheritedSocket is the descriptor of the second of exec.Cmd's ExtraFiles.
const inheritedSocket = 4

// ErrLost means that the run must change nothing more.
var ErrLost = errors.New("the run was stopped because its worker lost the database")

// Kind is what a supervisor asks for.
type Kind string

// The kinds of request.
const (
	// StoreJournal is answered once the journal is in the blob store, and StoreAll once all that must last is.
	StoreJournal Kind = "journal"
	StoreAll     Kind = "all"
	// FetchState is answered once the run has its copy of the kept state that is named.
	FetchState Kind = "state"
)

// Request is a supervisor's.
type Request struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

type question struct {
	Request
	Number uint64 `json:"number"`
}

// message is a worker's: a renewal, or the answer to a question.
type message struct {
	Term   *Term  `json:"term,omitempty"`
	Number uint64 `json:"number,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Line is the supervisor's end. It is safe for concurrent use, and lasts as long as the process.
type Line struct {
	conn net.Conn
	term atomic.Pointer[Term]
	lost context.Context
	lose func()

	mu      sync.Mutex
	asked   uint64
	waiting map[uint64]chan<- string
}

// Inherit takes the socket that the worker has passed, which no child inherits.
// kill is called shortly before the lease ends, whatever else is going on.
func Inherit(term Term, kill func()) (*Line, error) {
	conn, err := adopt(os.NewFile(inheritedSocket, "tether"))
	if err != nil {
		return nil, err
	}
	l := &Line{conn: conn, waiting: map[uint64]chan<- string{}}
	l.term.Store(&term)
	l.lost, l.lose = context.WithCancel(context.Background())
	// A frozen worker reads nothing, so even a question can wait.
	context.AfterFunc(l.lost, func() { _ = conn.SetWriteDeadline(time.Now()) })
	go l.listen()
	go func() {
		for ; !l.term.Load().within(killShare); time.Sleep(poll) {
			_ = l.Err()
		}
		l.lose()
		kill()
	}()
	return l, nil
}

// adopt closes file, for a copy that is closed on exec.
func adopt(file *os.File) (net.Conn, error) {
	defer file.Close()
	return net.FileConn(file)
}

func (l *Line) listen() {
	defer l.lose()
	for decoder := json.NewDecoder(l.conn); ; {
		var m message
		if decoder.Decode(&m) != nil {
			return
		}
		if m.Term != nil {
			l.term.Store(m.Term)
			continue
		}
		l.mu.Lock()
		if answer, ok := l.waiting[m.Number]; ok {
			delete(l.waiting, m.Number)
			answer <- m.Error
		}
		l.mu.Unlock()
	}
}

// Lost is closed when the worker is gone, or has let most of the lease pass without a renewal.
func (l *Line) Lost() <-chan struct{} { return l.lost.Done() }

// Err is ErrLost from then on, even if the lease is renewed after all.
func (l *Line) Err() error {
	if l.term.Load().within(interruptShare) {
		l.lose()
	}
	if l.lost.Err() != nil {
		return ErrLost
	}
	return nil
}

// Ask waits out an outage, until Lost. It succeeds only while the lease holds.
func (l *Line) Ask(request Request) error {
	answer := make(chan string, 1)
	l.mu.Lock()
	l.asked++
	number := l.asked
	l.waiting[number] = answer
	l.mu.Unlock()
	if json.NewEncoder(l.conn).Encode(question{request, number}) != nil {
		l.lose()
	}
	select {
	case <-l.Lost():
	case refusal := <-answer:
		if refusal != "" && l.Err() == nil {
			return errors.New(refusal)
		}
	}
	return l.Err()
}
