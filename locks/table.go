package locks

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// Table keeps locks, within one transaction of the store.
type Table interface {
	// Lock gives a state's lock; an unknown state has a free one.
	Lock(state stack.StateID) Lock
	PutLock(lock Lock)
	// LocksOf gives the locks that a pull request holds or waits for, by state.
	LocksOf(pull vcs.PullID) []Lock
}

// Deadlock gives the other pull requests of a circle of waiting that leads
// from pull back to itself, or nil if there is none.
func Deadlock(table Table, pull vcs.PullID) []vcs.PullID {
	seen := map[vcs.PullID]bool{}
	var follow func(path []vcs.PullID) []vcs.PullID
	follow = func(path []vcs.PullID) []vcs.PullID {
		waiter := path[len(path)-1]
		for _, lock := range table.LocksOf(waiter) {
			holder, held := lock.Holder()
			if !held || holder.Pull == waiter || seen[holder.Pull] {
				continue
			}
			if holder.Pull == pull {
				return path[1:]
			}
			seen[holder.Pull] = true
			if circle := follow(append(slices.Clone(path), holder.Pull)); circle != nil {
				return circle
			}
		}
		return nil
	}
	return follow([]vcs.PullID{pull})
}
