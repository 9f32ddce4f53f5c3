// Package leasechan ties a leased run's supervisor to its worker. The worker holds
// the lease and reaches the database. The supervisor asks it to store and to
// fetch, and ends the run by itself when the lease is not renewed.
package leasechan

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The parts of a lease's length that are left when its run is interrupted,
// when its supervisor kills it, and when its worker does.
const (
	interruptShare = 3
	killShare      = 10
	overruleShare  = 20
)

// poll stands in for timers, which stand still while a machine is suspended.
const poll = 20 * time.Millisecond

// Term is the end of a lease by two clocks that all of a machine's processes share,
// so that it does not matter how late it is read. The wall clock can be set back, and
// the steady one misses a suspension.
type Term struct {
	Wall   time.Time     `json:"wall"`
	Steady time.Duration `json:"steady"`
	// Length is the most that has been seen to be left.
	Length time.Duration `json:"length"`
}

// Renewed returns the term that follows t, which may be the zero Term.
func (t Term) Renewed(until time.Time) Term {
	// In this order, a pause between the two readings makes the term shorter.
	now := steadyNow()
	left := time.Until(until)
	return Term{Wall: until.Round(0), Steady: now + left, Length: max(t.Length, left)}
}

// within reports whether no more than one share of the length is left.
func (t Term) within(share time.Duration) bool {
	return min(time.Until(t.Wall), t.Steady-steadyNow()) <= t.Length/share
}

func steadyNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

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

// Conn is the supervisor's end. It is safe for concurrent use, and lasts as long as the process.
type Conn struct {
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
func Inherit(term Term, kill func()) (*Conn, error) {
	conn, err := adopt(os.NewFile(inheritedSocket, "lease channel"))
	if err != nil {
		return nil, err
	}
	l := &Conn{conn: conn, waiting: map[uint64]chan<- string{}}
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

func (l *Conn) listen() {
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
func (l *Conn) Lost() <-chan struct{} { return l.lost.Done() }

// Err is ErrLost from then on, even if the lease is renewed after all.
func (l *Conn) Err() error {
	if l.term.Load().within(interruptShare) {
		l.lose()
	}
	if l.lost.Err() != nil {
		return ErrLost
	}
	return nil
}

// Ask waits out an outage, until Lost. It succeeds only while the lease holds.
func (l *Conn) Ask(request Request) error {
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

// Worker is the worker's end.
type Worker struct {
	// Until returns the lease's present end.
	Until func() time.Time
	// Answer is called for each request, and for several at once.
	Answer func(Request) error
	// Kill is called if the supervisor is still there when the lease is all but over.
	Kill func()
}

// Pair returns the worker's socket, and the one that the supervisor inherits.
func Pair() (own net.Conn, theirs *os.File, err error) {
	// A copy in another child would hide the worker's death.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(fds[1]), "lease channel")
	if own, err = adopt(os.NewFile(uintptr(fds[0]), "lease channel")); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return own, theirs, nil
}

// Serve answers a supervisor that was started with term, and passes renewals on.
// The end of ctx closes conn, which stops the run. Serve returns after exited is
// closed, once no Answer is under way.
func (w Worker) Serve(ctx context.Context, conn net.Conn, term Term, exited <-chan struct{}) {
	var work sync.WaitGroup
	defer work.Wait()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// A supervisor that cannot be told has ended, or will by its term. Each message is one write.
	send := func(m message) { _ = json.NewEncoder(conn).Encode(m) }

	work.Go(func() {
		for decoder := json.NewDecoder(conn); ; {
			var q question
			if decoder.Decode(&q) != nil {
				return
			}
			work.Go(func() {
				answer := message{Number: q.Number}
				if err := w.Answer(q.Request); err != nil {
					answer.Error = err.Error()
				}
				send(answer)
			})
		}
	})
	// A frozen supervisor reads nothing, which must not hold up its kill.
	renewals := make(chan Term, 1)
	defer close(renewals)
	work.Go(func() {
		for renewed := range renewals {
			send(message{Term: &renewed})
		}
	})

	tick := time.NewTicker(poll)
	defer tick.Stop()
	for {
		select {
		case <-exited:
			return
		case <-tick.C:
		}
		if until := w.Until(); ctx.Err() == nil && !until.Equal(term.Wall) {
			term = term.Renewed(until)
			select {
			case <-renewals:
			default:
			}
			renewals <- term
		}
		if term.within(overruleShare) {
			w.Kill()
			<-exited
			return
		}
	}
}
