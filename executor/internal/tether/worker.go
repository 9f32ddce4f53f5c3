package tether

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Worker is the worker's end.
type Worker struct {
	// Until gives the lease's present end.
	Until func() time.Time
	// Answer is called for each request, and for several at once.
	Answer func(Request) error
	// Kill is called if the supervisor is still there when the lease is all but over.
	Kill func()
}

// Pair gives the worker's socket, and the one that the supervisor inherits.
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
	theirs = os.NewFile(uintptr(fds[1]), "tether")
	if own, err = adopt(os.NewFile(uintptr(fds[0]), "tether")); err != nil {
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
