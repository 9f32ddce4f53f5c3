package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// wantedStates lists the states whose locks a stack should hold or queue for.
func wantedStates(p *store.Pull, s *store.Stack) []stack.StateID {
	if s.Done {
		return nil
	}
	active := s.Engaged || s.PlanDue && s.Error == ""
	early := s.Rules.Lock == stack.LockOnPlan || p.Source.Merged
	if mayLock(p) && p.State != vcs.Closed && (s.Intent != nil || active && early) {
		return append(slices.Clone(s.AppliedStates), s.State)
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
		if !wanted[lock.State] && lock.Release(d.Pull, d.Now) {
			d.putLock(lock)
		}
	}
	for _, s := range p.Stacks {
		lock := d.tx.Lock(s.State)
		if s.Phase == store.NoChanges && !s.Done && lock.Watch(d.Pull) {
			d.tx.PutLock(lock)
		}
		s.Blocker, s.BlockerInterrupted, s.Place = nil, false, max(0, lock.Place(d.Pull))
		if holder, held := lock.Holder(); held && holder.Pull != d.Pull {
			s.Blocker, s.BlockerInterrupted = &holder.Pull, lock.Interrupted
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
