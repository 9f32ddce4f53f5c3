package locks

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// Table keeps locks, within one transaction of the store.
type Table interface {
	// Lock returns a state's lock; an unknown state has a free one.
	Lock(state stack.StateID) Lock
	PutLock(lock Lock)
	// LocksOf returns the locks that a pull request holds or waits for, by state.
	LocksOf(pull vcs.PullID) []Lock
}

// Client makes every change to a Table's locks, for one pull request at one moment, and wakes the pull requests
// that a change concerns. It reads each lock once, so nothing else may write to the Table while it is in use.
type Client struct {
	table Table
	pull  vcs.PullID
	now   time.Time
	wake  func(vcs.PullID)

	known map[stack.StateID]Lock
	// claimed and applies index the pull request's own locks. They are nil until one is needed.
	claimed map[stack.StateID]bool
	applies map[string][]stack.StateID
}

// NewClient returns a client that may call wake more than once for a pull request, and for pull itself.
func NewClient(table Table, pull vcs.PullID, now time.Time, wake func(vcs.PullID)) *Client {
	return &Client{table: table, pull: pull, now: now, wake: wake, known: map[stack.StateID]Lock{}}
}

// Lock returns a state's lock as it is now, to be read only.
func (c *Client) Lock(state stack.StateID) Lock {
	lock, known := c.known[state]
	if !known {
		lock = c.table.Lock(state)
		c.known[state] = lock
	}
	return lock
}

// Claimed returns the locks that the pull request holds or waits for, by state.
func (c *Client) Claimed() []Lock {
	c.loadClaims()
	var found []Lock
	for _, state := range slices.Sorted(maps.Keys(c.claimed)) {
		found = append(found, c.Lock(state))
	}
	return found
}

func (c *Client) loadClaims() {
	if c.claimed != nil {
		return
	}
	c.claimed, c.applies = map[stack.StateID]bool{}, map[string][]stack.StateID{}
	for _, lock := range c.table.LocksOf(c.pull) {
		c.known[lock.State] = lock
		c.claimed[lock.State] = true
		if lock.Apply != "" {
			c.applies[lock.Apply] = append(c.applies[lock.Apply], lock.State)
		}
	}
}

// change stores a lock if edit reports that it has changed it, and reports that too.
func (c *Client) change(state stack.StateID, edit func(*Lock) bool) bool {
	lock := c.Lock(state)
	// Copies that callers hold share these.
	lock.Claims, lock.Unapproved = slices.Clone(lock.Claims), slices.Clone(lock.Unapproved)
	if !edit(&lock) {
		return false
	}
	c.known[state] = lock
	c.table.PutLock(lock)
	return true
}

func (c *Client) set(state stack.StateID, edit func(*Lock)) {
	c.change(state, func(lock *Lock) bool {
		edit(lock)
		return true
	})
}

// Request takes a lock for a stack, or a place in its queue. mergedAt is zero while the pull request is open.
func (c *Client) Request(state stack.StateID, stackName, branch string, mergedAt time.Time) {
	c.loadClaims()
	claim := Claim{Pull: c.pull, Stack: stackName, Branch: branch, Since: c.now, MergedAt: mergedAt}
	if c.change(state, func(lock *Lock) bool { return lock.Request(claim) }) {
		c.claimed[state] = true
		c.WakeClaimants(state)
	}
}

// Release hands a lock to the next in its queue, or leaves the queue. A lock that an apply is on stays.
func (c *Client) Release(state stack.StateID) {
	if c.change(state, func(lock *Lock) bool { return lock.Release(c.pull, c.now) }) {
		delete(c.claimed, state)
		c.WakeClaimants(state)
	}
}

// MayApply reports whether the pull request holds all these locks, with no apply on any.
func (c *Client) MayApply(states []stack.StateID) bool {
	return !slices.ContainsFunc(states, func(state stack.StateID) bool {
		lock := c.Lock(state)
		return !lock.MayApply(c.pull)
	})
}

// BeginApply records run as the one apply of states on which the pull request MayApply.
func (c *Client) BeginApply(states []stack.StateID, run string) {
	c.loadClaims()
	for _, state := range states {
		if c.change(state, func(lock *Lock) bool { return lock.BeginApply(c.pull, run) }) {
			c.applies[run] = append(c.applies[run], state)
		}
	}
}

// Interrupt blocks the states on which run has begun, for all pull requests, until EndApply.
func (c *Client) Interrupt(run string) {
	c.loadClaims()
	for _, state := range c.applies[run] {
		c.set(state, func(lock *Lock) { lock.Interrupted = true })
		c.WakeClaimants(state)
	}
}

// EndApply records that the states on which run has begun are saved, or recovered.
func (c *Client) EndApply(run string) {
	c.loadClaims()
	for _, state := range c.applies[run] {
		wasBlocked := c.Lock(state).Interrupted
		c.set(state, func(lock *Lock) {
			lock.EndApply(c.now)
			c.wakeWatchers(lock)
		})
		if wasBlocked {
			c.WakeClaimants(state)
		}
	}
	delete(c.applies, run)
}

// BeginOutputs tells the readers of states that run is changing their outputs.
func (c *Client) BeginOutputs(states []stack.StateID, run string) {
	for _, state := range states {
		c.set(state, func(lock *Lock) { lock.ChangingOutputs = run })
	}
}

// InterruptOutputs wakes the readers of states whose outputs stay in doubt until a recovery.
func (c *Client) InterruptOutputs(states []stack.StateID) {
	for _, state := range states {
		c.set(state, c.wakeWatchers)
	}
}

// EndOutputs outdates the plans that have read the outputs of states.
func (c *Client) EndOutputs(states []stack.StateID) {
	for _, state := range states {
		c.set(state, func(lock *Lock) {
			lock.ChangingOutputs, lock.OutputsChangedAt = "", c.now
			c.wakeWatchers(lock)
		})
	}
}

// Watch has the pull request woken once, when the next apply on a state ends.
func (c *Client) Watch(state stack.StateID) {
	c.change(state, func(lock *Lock) bool { return lock.Watch(c.pull) })
}

func (c *Client) wakeWatchers(lock *Lock) {
	for _, watcher := range lock.Watchers {
		c.wake(watcher)
	}
	lock.Watchers = nil
}

// WakeClaimants wakes a lock's holder and its queue.
func (c *Client) WakeClaimants(state stack.StateID) {
	for _, claim := range c.Lock(state).Claims {
		c.wake(claim.Pull)
	}
}

// AddOrphans records objects that may exist although a state lacks them.
func (c *Client) AddOrphans(state stack.StateID, found []stack.Orphan) {
	c.change(state, func(lock *Lock) bool {
		lock.Orphans = slices.Concat(lock.Orphans, found)
		return len(found) > 0
	})
}

// ClearOrphans follows a whole apply that has succeeded.
func (c *Client) ClearOrphans(state stack.StateID) {
	if len(c.Lock(state).Orphans) > 0 {
		c.set(state, func(lock *Lock) { lock.Orphans = nil })
	}
}

// AddUnapproved records that an author's change to a state has been merged with no approval to cover it.
func (c *Client) AddUnapproved(state stack.StateID, author string) {
	c.set(state, func(lock *Lock) {
		lock.Unapproved = slices.DeleteFunc(lock.Unapproved, func(merge Merge) bool { return merge.Author == author })
		lock.Unapproved = append(lock.Unapproved, Merge{Author: author, Seen: c.now})
	})
}

// ClearUnapproved forgets the merges that a plan held, once the state matches that plan.
func (c *Client) ClearUnapproved(state stack.StateID, planned time.Time) {
	c.change(state, func(lock *Lock) bool {
		before := len(lock.Unapproved)
		lock.Unapproved = slices.DeleteFunc(lock.Unapproved, func(merge Merge) bool { return !merge.Seen.After(planned) })
		return len(lock.Unapproved) < before
	})
}

// Deadlock returns the other pull requests of a circle of waiting that leads
// from this one back to itself, or nil if there is none.
func (c *Client) Deadlock() []vcs.PullID {
	seen := map[vcs.PullID]bool{}
	var follow func(waiter vcs.PullID, claimed []Lock) (circle []vcs.PullID, found bool)
	follow = func(waiter vcs.PullID, claimed []Lock) ([]vcs.PullID, bool) {
		for _, lock := range claimed {
			holder, held := lock.Holder()
			if !held || holder.Pull == waiter || seen[holder.Pull] {
				continue
			}
			if holder.Pull == c.pull {
				return nil, true
			}
			seen[holder.Pull] = true
			if rest, found := follow(holder.Pull, c.table.LocksOf(holder.Pull)); found {
				return slices.Insert(rest, 0, holder.Pull), true
			}
		}
		return nil, false
	}
	circle, _ := follow(c.pull, c.Claimed())
	return circle
}
