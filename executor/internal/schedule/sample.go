package schedule

import (
	"os"
	"time"
)

const (
	// Samples are spaced out as runs are added, which keeps their cost level.
	minInterval    = 100 * time.Millisecond
	intervalPerRun = 30 * time.Millisecond
	// A run is quiet while it uses no more than one part in quietParts of a core.
	// The bar is low so that a run that a crowded machine slows down stays above it.
	quietParts = 10
)

var self = os.Getpid()

// Meter returns the use of the process trees under the roots.
type Meter func(roots []int) map[int]Use

// observation sums up the samples of one run.
type observation struct {
	peak int64
	cpu  time.Duration
	// quiet is the time since the run was last busy.
	quiet, busy, elapsed time.Duration
}

func (o *observation) add(use Use, elapsed time.Duration) {
	// The time drops when a process leaves the tree, which is no sign of rest either.
	if (use.CPU - o.cpu).Abs() > elapsed/quietParts {
		o.quiet, o.busy = 0, o.busy+elapsed
	} else {
		o.quiet += elapsed
	}
	o.peak, o.cpu, o.elapsed = max(o.peak, use.Memory), use.CPU, o.elapsed+elapsed
}

func (t *Slot) used() usage {
	o := t.observed
	return usage{Memory: o.peak, BusyShare: float64(o.busy) / float64(o.elapsed), Cold: t.cold}
}

// Watch has the run measured from now on, by the process that leads its session.
func (t *Slot) Watch(leader int) {
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	t.leader = leader
	if s.meter != nil && s.stopSampling == nil {
		s.stopSampling = make(chan struct{})
		go s.sample(s.stopSampling)
	}
}

func (s *Scheduler) sample(stop <-chan struct{}) {
	interval, last := minInterval, time.Now()
	for {
		select {
		case <-stop:
			return
		case <-time.After(interval):
		}
		leaders, now := s.leaders(), time.Now()
		s.observe(s.meter(append(leaders, self)), now.Sub(last))
		interval, last = max(minInterval, time.Duration(len(leaders))*intervalPerRun), now
	}
}

func (s *Scheduler) leaders() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	var leaders []int
	for _, t := range s.running {
		if t.leader != 0 {
			leaders = append(leaders, t.leader)
		}
	}
	return leaders
}

func (s *Scheduler) observe(uses map[int]Use, elapsed time.Duration) {
	s.change(func() {
		s.ownMemory = uses[self].Memory
		for _, t := range s.running {
			if use, ok := uses[t.leader]; ok {
				t.observed.add(use, elapsed)
			}
		}
	})
}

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
