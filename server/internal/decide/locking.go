package decide

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// statesOf lists the addresses whose locks an apply of the stack needs.
func statesOf(s *store.Stack) []stack.StateID {
	return append([]stack.StateID{s.State}, s.AlsoLocks...)
}

func (d *decision) locksOf(s *store.Stack) []locks.Lock {
	var needed []locks.Lock
	for _, state := range statesOf(s) {
		needed = append(needed, d.locks.Lock(state))
	}
	return needed
}

// keepLocks has a stack's locks last until merge, close or unlock.
func keepLocks(s *store.Stack) {
	for _, state := range statesOf(s) {
		if !slices.Contains(s.AppliedStates, state) {
			s.AppliedStates = append(s.AppliedStates, state)
		}
	}
}

// wantedStates lists the states whose locks a stack should hold or queue for.
func wantedStates(p *store.Pull, s *store.Stack) []stack.StateID {
	if s.Done {
		return nil
	}
	active := s.MayHaveChanges || s.PlanDue && s.Error == ""
	early := s.Rules.Lock == stack.LockOnPlan || p.Source.Merged
	if MayLock(p) && p.State != vcs.Closed && (s.ApplyRequest != nil || active && early) {
		return slices.Concat(s.AppliedStates, statesOf(s))
	}
	return s.AppliedStates
}

// settleLocks asks for all the locks that the pull request should have, and releases the rest.
func (d *decision) settleLocks() {
	p := d.pull
	var mergedAt time.Time
	if p.Source.Merged {
		mergedAt = p.MergedAt
	}
	wanted, runs := map[stack.StateID]bool{}, map[string]bool{}
	for _, s := range p.Stacks {
		runs[s.Run] = true
		for _, state := range wantedStates(p, s) {
			if !wanted[state] {
				wanted[state] = true
				d.locks.Request(state, s.Name, p.BaseBranch, mergedAt)
			}
		}
	}
	for _, lock := range d.locks.Claimed() {
		// Format 1 could drop a stack during a state edit, which left none to take in the result.
		if lock.Apply != "" && lock.Place(d.Pull) == 0 && !runs[lock.Apply] {
			if run, found := d.tx.Run(lock.Apply); !found || run.Result != nil {
				d.locks.EndApply(lock.Apply)
			}
		}
		if !wanted[lock.State] {
			d.locks.Release(lock.State)
		}
	}
	for _, s := range p.Stacks {
		s.Blocker, s.BlockerInterrupted, s.Place = nil, false, 0
		for _, lock := range d.locksOf(s) {
			if s.Phase == store.NoChanges && !s.Done {
				d.locks.Watch(lock.State)
			}
			if holder, held := lock.Holder(); held && holder.Pull != d.Pull && !s.BlockerInterrupted {
				s.Blocker, s.BlockerInterrupted, s.Place = new(holder.Pull), lock.Interrupted, max(0, lock.Place(d.Pull))
			}
		}
	}
}

func (d *decision) findDeadlock() {
	circle := d.locks.Deadlock()
	if slices.Equal(circle, d.pull.Deadlock) {
		return
	}
	for _, other := range slices.Concat(circle, d.pull.Deadlock) {
		d.wake(other)
	}
	d.pull.Deadlock = circle
}
