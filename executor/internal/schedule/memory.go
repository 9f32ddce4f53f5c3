package schedule

// Memory is in bytes. Limit is zero if there is none.
type Memory struct{ Server, Runs, Limit int64 }

// Memory measures the use at this moment, and reports false if it cannot.
func (s *Scheduler) Memory() (Memory, bool) {
	if s.meter == nil {
		return Memory{}, false
	}
	memory := Memory{Limit: s.limits.Memory}
	for root, use := range s.meter(append(s.leaders(), self)) {
		if root == self {
			memory.Server = use.Memory
		} else {
			memory.Runs += use.Memory
		}
	}
	return memory, true
}
