package schedule

import "time"

const (
	// spareCore lets in one run more than there are cores, to fill the moments in
	// which the others start, end or write to disk.
	spareCore = 0.5
	// A quiet run counts as waiting after minQuiet if its stack mostly waits, and
	// after maxQuiet if it never does, so that a stalled disk lets no crowd in.
	minQuiet = 300 * time.Millisecond
	maxQuiet = 1500 * time.Millisecond
	// A waiting run will wake, so it keeps a part of its usual share of a core.
	waitingPart    = 0.25
	minWaitingLoad = 1.0 / 16
	// memoryMargin is for peaks between two samples, and runs that grow.
	memoryMargin = 1.1
)

// Limits bound what runs at once. Zero sets no bound.
type Limits struct {
	// Runs counts every run, busy or not.
	Runs  int
	Cores int
	// Memory is for the server and its runs together, in bytes.
	Memory int64
}

// hasTurnToGive holds the checks that are the same for every waiting run.
// Background runs count only against their like.
func (s *Scheduler) hasTurnToGive(toBackground bool) bool {
	var load float64
	runs := 0
	for _, t := range s.running {
		if t.request.Background && !toBackground {
			continue
		}
		if t.alone {
			return false
		}
		load, runs = load+t.load(), runs+1
	}
	return (s.limits.Runs == 0 || runs < s.limits.Runs) &&
		(s.limits.Cores == 0 || load < float64(s.limits.Cores)+spareCore)
}

// load is the part of a core that the run holds.
func (t *Turn) load() float64 {
	share := t.expected.BusyShare
	if t.observed.quiet < minQuiet+time.Duration(share*float64(maxQuiet-minQuiet)) {
		return 1
	}
	return max(share*waitingPart, minWaitingLoad)
}

// fits reports whether the memory would do if every run reached its peak at once.
func (s *Scheduler) fits(t *Turn) bool {
	switch {
	case len(s.running) == 0:
		return true
	case t.alone:
		return false
	case s.limits.Memory == 0:
		return true
	}
	peaks := s.history.expect(t.request).Memory
	for _, other := range s.running {
		peaks += max(other.expected.Memory, other.observed.peak)
	}
	return s.ownMemory+int64(float64(peaks)*memoryMargin) <= s.limits.Memory
}

// cappedRepos are those that get no more turns until one of their plans is
// complete. Their first runs all sleep while one of them installs a provider,
// which says nothing about what they need once they wake.
func (s *Scheduler) cappedRepos() map[string]bool {
	if s.limits.Cores == 0 {
		return nil
	}
	runs, capped := map[string]int{}, map[string]bool{}
	for _, t := range s.running {
		if t.request.Background {
			continue
		}
		repo := t.request.Repo
		if runs[repo]++; runs[repo] > s.limits.Cores && !s.history.knows(repo) {
			capped[repo] = true
		}
	}
	return capped
}
