package schedule

import "slices"

// Wait is why a run has not begun.
type Wait int

// The reasons.
const (
	// Admitted is for a run that has its turn.
	Admitted Wait = iota + 1
	// ForApply is for an apply on the run's state.
	ForApply
	// ForFirstPlan is for the end of any plan of a repository whose needs are not known yet.
	ForFirstPlan
	// ForRetry is for a run that was killed, and is made again alone.
	ForRetry
	ForLimit
	ForCores
	ForMemory
	// ForOthers is for runs that are ahead in the queue.
	ForOthers
)

// Waits tells, by Request.ID, what keeps each run that has asked for a turn.
func (s *Scheduler) Waits() map[string]Wait {
	s.mu.Lock()
	defer s.mu.Unlock()
	waits := map[string]Wait{}
	var foreground []*Turn
	for _, t := range s.running {
		if waits[t.request.ID] = Admitted; !t.request.Background {
			foreground = append(foreground, t)
		}
	}
	for _, t := range s.background {
		waits[t.request.ID] = ForOthers
	}
	var shared Wait
	switch {
	case slices.ContainsFunc(foreground, func(t *Turn) bool { return t.alone }):
		shared = ForRetry
	case s.limits.Runs > 0 && len(foreground) >= s.limits.Runs:
		shared = ForLimit
	case !s.hasTurnToGive(false):
		shared = ForCores
	}
	next, capped := s.next(), s.cappedRepos()
	for _, g := range s.queue.groups {
		for _, t := range slices.Concat(g.applies, g.plans) {
			wait := ForOthers
			switch {
			case s.applying[t.request.State] > 0:
				wait = ForApply
			case !t.request.Apply && capped[t.request.Repo]:
				wait = ForFirstPlan
			case shared != 0:
				wait = shared
			case t == next:
				wait = ForMemory
			}
			waits[t.request.ID] = wait
		}
	}
	return waits
}
