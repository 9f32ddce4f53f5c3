// Package schedule decides which run goes next.
package schedule

import (
	"context"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/stack"
)

// Request is what matters of a run for its turn.
type Request struct {
	Group string        `json:"group"`
	State stack.StateID `json:"state"`
	Apply bool          `json:"apply"`
}

type waiter struct {
	Request
	admitted chan struct{}
}

type group struct {
	name    string
	waiters []*waiter
}

// Scheduler hands out a fixed number of slots. It is safe for concurrent use.
type Scheduler struct {
	mu   sync.Mutex
	free int
	// groups have waiters, and are in the order of their next turn.
	groups []*group
	// applying counts the applies that hold a slot, by state.
	applying map[stack.StateID]int
}

// New makes a Scheduler with that many slots.
func New(slots int) *Scheduler {
	return &Scheduler{free: slots, applying: map[stack.StateID]int{}}
}

// Admit waits for a slot, and gives the function that frees it. Applies go
// first, groups take turns, and a state with an apply admits nothing else.
func (s *Scheduler) Admit(ctx context.Context, request Request) (free func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := s.enqueue(request)
	free = s.freer(request)
	select {
	case <-w.admitted:
		return free, nil
	case <-ctx.Done():
		if !s.withdraw(w) {
			free()
		}
		return nil, ctx.Err()
	}
}

// Adopt counts a run that is already under way, even beyond the limit.
func (s *Scheduler) Adopt(request Request) (free func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.occupy(request)
	return s.freer(request)
}

func (s *Scheduler) enqueue(request Request) *waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &waiter{Request: request, admitted: make(chan struct{})}
	if i := s.groupIndex(request.Group); i >= 0 {
		s.groups[i].waiters = append(s.groups[i].waiters, w)
	} else {
		s.groups = append(s.groups, &group{name: request.Group, waiters: []*waiter{w}})
	}
	s.dispatch()
	return w
}

// withdraw reports false if w has been admitted.
func (s *Scheduler) withdraw(w *waiter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-w.admitted:
		return false
	default:
		s.remove(w)
		return true
	}
}

func (s *Scheduler) freer(request Request) func() {
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.free++
		if request.Apply {
			if s.applying[request.State]--; s.applying[request.State] == 0 {
				delete(s.applying, request.State)
			}
		}
		s.dispatch()
	})
}

func (s *Scheduler) dispatch() {
	for s.free > 0 {
		// A waiting apply that is passed over here is behind another on its
		// state, so no plan on that state can overtake it either.
		w := s.next(true)
		if w == nil {
			w = s.next(false)
		}
		if w == nil {
			return
		}
		s.remove(w)
		if i := s.groupIndex(w.Group); i >= 0 {
			served := s.groups[i]
			s.groups = append(slices.Delete(s.groups, i, i+1), served)
		}
		s.occupy(w.Request)
		close(w.admitted)
	}
}

func (s *Scheduler) next(apply bool) *waiter {
	for _, g := range s.groups {
		for _, w := range g.waiters {
			if w.Apply == apply && s.applying[w.State] == 0 {
				return w
			}
		}
	}
	return nil
}

func (s *Scheduler) occupy(request Request) {
	s.free--
	if request.Apply {
		s.applying[request.State]++
	}
}

func (s *Scheduler) remove(w *waiter) {
	i := s.groupIndex(w.Group)
	g := s.groups[i]
	g.waiters = slices.DeleteFunc(g.waiters, func(other *waiter) bool { return other == w })
	if len(g.waiters) == 0 {
		s.groups = slices.Delete(s.groups, i, i+1)
	}
}

func (s *Scheduler) groupIndex(name string) int {
	return slices.IndexFunc(s.groups, func(g *group) bool { return g.name == name })
}
