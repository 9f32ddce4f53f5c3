// Package schedule decides which run goes next, and when there is room for it.
package schedule

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/stack"
)

// Request is what matters of a run for its turn.
type Request struct {
	ID    string        `json:"id,omitempty"`
	Group string        `json:"group"`
	State stack.StateID `json:"state"`
	Apply bool          `json:"apply"`
	Repo  string        `json:"repo"`
	// Stack is unique within Repo.
	Stack string `json:"stack"`
	// Background goes behind all others, and takes no turn from them.
	Background bool `json:"background,omitempty"`
}

// Scheduler hands out turns. It is safe for concurrent use.
type Scheduler struct {
	limits  Limits
	history *History
	meter   Meter

	mu    sync.Mutex
	queue queue
	// retries wait to run alone.
	retries []*Turn
	// background waits apart from the queue, oldest first.
	background []*Turn
	running    []*Turn
	// applying counts the applies that hold a turn, by state.
	applying map[stack.StateID]int
	// ownMemory is the server's, as last measured.
	ownMemory int64
	// stopSampling is nil while nothing is sampled.
	stopSampling chan struct{}
}

// Turn is one run's claim on the machine. Its fields are under the scheduler's lock.
type Turn struct {
	scheduler *Scheduler
	request   Request
	admitted  chan struct{}
	alone     bool
	cold      bool
	expected  usage
	// leader is the id of the run's first process, or zero while it has none.
	leader   int
	observed observation
}

// New makes a Scheduler. Without a meter it takes every run for busy, and learns nothing.
func New(limits Limits, history *History, meter Meter) *Scheduler {
	s := &Scheduler{limits: limits, history: history, meter: meter, applying: map[stack.StateID]int{}}
	if meter != nil {
		s.ownMemory = meter([]int{self})[self].Memory
	}
	return s
}

// Admit waits for a turn, which must be freed. Applies go first, groups take
// turns, and a state with an apply admits nothing else.
func (s *Scheduler) Admit(ctx context.Context, request Request) (*Turn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	t := &Turn{scheduler: s, request: request, admitted: make(chan struct{})}
	s.change(func() {
		if request.Background {
			s.background = append(s.background, t)
		} else {
			s.queue.add(t)
		}
	})
	if err := t.await(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Adopt counts a run that is already under way, even beyond the limits.
func (s *Scheduler) Adopt(request Request) *Turn {
	t := &Turn{scheduler: s, request: request}
	s.change(func() { s.occupy(t) })
	return t
}

// Idle reports whether no run has a turn.
func (s *Scheduler) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running) == 0
}

// AwaitSolitude trades a plan's turn for one that it shares with no other run.
func (t *Turn) AwaitSolitude(ctx context.Context) error {
	s := t.scheduler
	s.change(func() {
		s.vacate(t, false)
		t.alone, t.admitted, t.leader, t.observed = true, make(chan struct{}), 0, observation{}
		if t.request.Background {
			s.background = append(s.background, t)
		} else {
			s.retries = append(s.retries, t)
		}
	})
	return t.await(ctx)
}

// Free ends the turn. What the run used can only raise what is expected of its
// stack, since it may have stopped short. Free can be repeated.
func (t *Turn) Free() { t.end(false) }

// Complete is Free for a run whose use is typical of its stack.
func (t *Turn) Complete() { t.end(true) }

func (t *Turn) end(typical bool) {
	s := t.scheduler
	s.change(func() {
		s.withdraw(t)
		s.vacate(t, typical)
	})
}

func (t *Turn) await(ctx context.Context) error {
	select {
	case <-t.admitted:
		return nil
	case <-ctx.Done():
		t.Free()
		return ctx.Err()
	}
}

// change makes a change under the lock, and admits whatever then has room.
func (s *Scheduler) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for s.hasTurnToGive(false) {
		// Nothing goes ahead of a run that does not fit yet, or small ones would starve it.
		t := s.next()
		if t == nil {
			t = s.nextInBackground()
		}
		if t == nil || !s.fits(t) {
			return
		}
		s.withdraw(t)
		s.occupy(t)
		close(t.admitted)
	}
}

func (s *Scheduler) next() *Turn {
	// A waiting apply that is passed over here is behind another on its
	// state, so no plan on that state can overtake it either.
	stateFree := func(t *Turn) bool { return s.applying[t.request.State] == 0 }
	if t := s.queue.first(true, stateFree); t != nil {
		return t
	}
	if i := slices.IndexFunc(s.retries, stateFree); i >= 0 {
		return s.retries[i]
	}
	capped := s.cappedRepos()
	return s.queue.first(false, func(t *Turn) bool { return !capped[t.request.Repo] && stateFree(t) })
}

func (s *Scheduler) nextInBackground() *Turn {
	if !s.hasTurnToGive(true) {
		return nil
	}
	running := 0
	for _, t := range s.running {
		if t.request.Background {
			running++
		}
	}
	// Others come on top of these, so these keep to half of the room.
	if room := cmp.Or(s.limits.Runs, s.limits.Cores); room > 0 && running >= max(1, room/2) {
		return nil
	}
	if i := slices.IndexFunc(s.background, func(t *Turn) bool { return s.applying[t.request.State] == 0 }); i >= 0 {
		return s.background[i]
	}
	return nil
}

func (s *Scheduler) withdraw(t *Turn) {
	s.queue.remove(t)
	s.retries, s.background = without(s.retries, t), without(s.background, t)
}

func (s *Scheduler) occupy(t *Turn) {
	t.expected, t.cold = s.history.expect(t.request), !s.history.knows(t.request.Repo)
	s.running = append(s.running, t)
	s.queue.started(t.request.Group)
	if t.request.Apply {
		s.applying[t.request.State]++
	}
}

func (s *Scheduler) vacate(t *Turn, typical bool) {
	if !slices.Contains(s.running, t) {
		return
	}
	s.running = without(s.running, t)
	s.queue.ended(t.request.Group)
	if len(s.running) == 0 && s.stopSampling != nil {
		close(s.stopSampling)
		s.stopSampling = nil
	}
	if t.request.Apply {
		if s.applying[t.request.State]--; s.applying[t.request.State] == 0 {
			delete(s.applying, t.request.State)
		}
	}
	if t.observed.peak > 0 {
		s.history.record(t.request, t.used(), typical)
	}
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
