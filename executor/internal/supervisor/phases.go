package supervisor

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/runspec"
)

// stopwatch adds up the phases, in the order in which each was first entered.
type stopwatch struct {
	phases  []runspec.Phase
	current int
	since   time.Time
}

func (s *stopwatch) enter(name string) {
	s.stop()
	if s.current = slices.IndexFunc(s.phases, func(p runspec.Phase) bool { return p.Name == name }); s.current < 0 {
		s.current, s.phases = len(s.phases), append(s.phases, runspec.Phase{Name: name})
	}
	s.since = time.Now()
}

func (s *stopwatch) stop() []runspec.Phase {
	if !s.since.IsZero() {
		s.phases[s.current].Duration += time.Since(s.since)
		s.since = time.Time{}
	}
	return s.phases
}
