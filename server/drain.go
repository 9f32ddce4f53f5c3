package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

// An interrupted engine waits for the changes that are under way, and then saves
// its state. It gets half of the drain for that, up to this.
const maxTimeToSave = 5 * time.Minute

// underway holds the runs that a drain has to wait for.
type underway struct {
	mu   sync.Mutex
	runs map[string]runspec.Op
	// closed ends when no more runs may begin.
	closed context.Context
	close  context.CancelFunc
	// drained is closed once closed has ended and runs is empty.
	drained     chan struct{}
	markDrained func()
}

func newUnderway() *underway {
	u := &underway{runs: map[string]runspec.Op{}, drained: make(chan struct{})}
	u.closed, u.close = context.WithCancel(context.Background())
	u.markDrained = sync.OnceFunc(func() { close(u.drained) })
	return u
}

func (u *underway) draining() bool { return u.closed.Err() != nil }

// enter reports false once the drain has begun.
func (u *underway) enter(spec runspec.Spec) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.draining() {
		return false
	}
	// Hooks are drained like the command that they are for.
	u.runs[spec.ID] = cmp.Or(spec.HookPhase, spec.Op)
	return true
}

func (u *underway) leave(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if delete(u.runs, id); len(u.runs) == 0 && u.draining() {
		u.markDrained()
	}
}

func (u *underway) stopEntries() {
	u.close()
	u.leave("")
}

func (u *underway) each(do func(id string, op runspec.Op)) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for id, op := range u.runs {
		do(id, op)
	}
}

// drain lets the runs that write a state finish, and interrupts them in time to
// save it before ctx ends, which is after limit. Plans are stopped at once, since
// they are made again. It reports whether all have ended.
func (r *runner) drain(ctx context.Context, limit time.Duration) bool {
	r.underway.stopEntries()
	r.log.Info("draining", "timeout", limit)
	r.underway.each(func(id string, op runspec.Op) {
		if op == runspec.Plan || op == runspec.Inspect {
			r.executor.Cancel(id)
		}
	})
	interrupt := time.AfterFunc(limit-min(limit/2, maxTimeToSave), func() {
		r.underway.each(func(id string, _ runspec.Op) {
			r.log.Warn("interrupting a run, so that it saves its state before the drain ends", "run", id)
			r.executor.Cancel(id)
		})
	})
	defer interrupt.Stop()

	select {
	case <-r.underway.drained:
		return true
	case <-ctx.Done():
		r.underway.each(func(id string, _ runspec.Op) {
			r.log.Error("a run has outlasted the drain; if it is killed now, its stack needs recover", "run", id)
		})
		return false
	}
}

// awaitReplies is brief, since whatever is not sent now is sent after the restart.
func (s *Server) awaitReplies(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for s.owesReplies(ctx) && ctx.Err() == nil {
		pause(ctx, time.Now().Add(50*time.Millisecond), nil)
	}
}

func (s *Server) owesReplies(ctx context.Context) (owed bool) {
	err := s.store.View(ctx, func(tx store.Tx) {
		for _, id := range tx.ActivePulls() {
			owed = owed || len(tx.Outbox(id).Replies) > 0 ||
				slices.ContainsFunc(tx.Inbox(id, maxBatch), func(event store.Event) bool { return event.Kind == store.RunEnded })
		}
	})
	return owed && err == nil
}
