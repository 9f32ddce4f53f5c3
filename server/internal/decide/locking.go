package decide

import (
	"slices"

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
		needed = append(needed, d.tx.Lock(state))
	}
	return needed
}

// locksUnder returns the locks on which a run has begun.
func (d *decision) locksUnder(run string) []locks.Lock {
	return slices.DeleteFunc(d.tx.LocksOf(d.Pull), func(lock locks.Lock) bool { return lock.Apply != run })
}

func (d *decision) mayApply(needed []locks.Lock) bool {
	return !slices.ContainsFunc(needed, func(lock locks.Lock) bool { return !lock.MayApply(d.Pull) })
}

// keepLocks has a stack's locks last until merge, close or unlock.
func keepLocks(s *store.Stack) {
	for _, state := range statesOf(s) {
		if !slices.Contains(s.AppliedStates, state) {
			s.AppliedStates = append(s.AppliedStates, state)
		}
	}
}

func (d *decision) beginApply(s *store.Stack) {
	for _, lock := range d.locksOf(s) {
		lock.BeginApply(d.Pull, s.Run)
		d.tx.PutLock(lock)
	}
}

func (d *decision) endApplyOn(lock locks.Lock) {
	wasBlocked := lock.Interrupted
	lock.EndApply(d.Now)
	d.tellWatchers(&lock)
	if d.tx.PutLock(lock); wasBlocked {
		d.wakeClaimants(lock)
	}
}

// abandoned reports whether a lock's apply has ended with no stack left to take in its result.
func (d *decision) abandoned(lock locks.Lock) bool {
	if lock.Apply == "" || lock.Place(d.Pull) != 0 || slices.ContainsFunc(d.pull.Stacks, func(s *store.Stack) bool { return s.Run == lock.Apply }) {
		return false
	}
	run, found := d.tx.Run(lock.Apply)
	return !found || run.Result != nil
}

// wantedStates lists the states whose locks a stack should hold or queue for.
func wantedStates(p *store.Pull, s *store.Stack) []stack.StateID {
	if s.Done {
		return nil
	}
	active := s.Engaged || s.PlanDue && s.Error == ""
	early := s.Rules.Lock == stack.LockOnPlan || p.Source.Merged
	if mayLock(p) && p.State != vcs.Closed && (s.Intent != nil || active && early) {
		return slices.Concat(s.AppliedStates, statesOf(s))
	}
	return s.AppliedStates
}

// settleLocks asks for all the locks that the pull request should have, gives
// up the rest, and tells the others whom that concerns.
func (d *decision) settleLocks() {
	p := d.pull
	wanted := map[stack.StateID]bool{}
	for _, s := range p.Stacks {
		for _, state := range wantedStates(p, s) {
			if wanted[state] {
				continue
			}
			wanted[state] = true
			claim := locks.Claim{Pull: d.Pull, Stack: s.Name, Branch: p.BaseBranch, Since: d.Now}
			if p.Source.Merged {
				claim.MergedAt = p.MergedAt
			}
			if lock := d.tx.Lock(state); lock.Request(claim) {
				d.putLock(lock)
			}
		}
	}
	for _, lock := range d.tx.LocksOf(d.Pull) {
		if d.abandoned(lock) {
			// Format 1 could drop a stack during a state edit.
			d.endApplyOn(lock)
			lock = d.tx.Lock(lock.State)
		}
		if !wanted[lock.State] && lock.Release(d.Pull, d.Now) {
			d.putLock(lock)
		}
	}
	for _, s := range p.Stacks {
		s.Blocker, s.BlockerInterrupted, s.Place = nil, false, 0
		for _, lock := range d.locksOf(s) {
			if s.Phase == store.NoChanges && !s.Done && lock.Watch(d.Pull) {
				d.tx.PutLock(lock)
			}
			if holder, held := lock.Holder(); held && holder.Pull != d.Pull && !s.BlockerInterrupted {
				s.Blocker, s.BlockerInterrupted, s.Place = &holder.Pull, lock.Interrupted, max(0, lock.Place(d.Pull))
			}
		}
	}
}

func (d *decision) putLock(lock locks.Lock) {
	d.tx.PutLock(lock)
	d.wakeClaimants(lock)
}

func (d *decision) wakeClaimants(lock locks.Lock) {
	for _, claim := range lock.Claims {
		d.wake(claim.Pull)
	}
}

func (d *decision) findDeadlock() {
	circle := locks.Deadlock(d.tx, d.Pull)
	if slices.Equal(circle, d.pull.Deadlock) {
		return
	}
	for _, other := range slices.Concat(circle, d.pull.Deadlock) {
		d.wake(other)
	}
	d.pull.Deadlock = circle
}
