package executor

import (
	"slices"
	"time"
)

// Phase is the time that a run spent on one part of its work: "checkout",
// "environment", "engine", "terragrunt", "init", "plan", "inspect", "prepare",
// "apply", "steps", "recover", "pack" or "unpack".
type Phase struct {
	Name     string        `json:"name"`
	Duration time.Duration `json:"duration"`
}

// stopwatch adds up the phases, in the order in which each was first entered.
type stopwatch struct {
	phases  []Phase
	current int
	since   time.Time
}

func (s *stopwatch) enter(name string) {
	s.stop()
	if s.current = slices.IndexFunc(s.phases, func(p Phase) bool { return p.Name == name }); s.current < 0 {
		s.current, s.phases = len(s.phases), append(s.phases, Phase{Name: name})
	}
	s.since = time.Now()
}

func (s *stopwatch) stop() []Phase {
	if !s.since.IsZero() {
		s.phases[s.current].Duration += time.Since(s.since)
		s.since = time.Time{}
	}
	return s.phases
}
