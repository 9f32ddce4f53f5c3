// Package locks decides who may change a Terraform state, and who is next.
// A Lock is a plain value, a Table keeps it in the caller's transaction, and a Client makes every change to it.
package locks

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// Claim is a pull request's hold on a lock, or its place in the queue.
type Claim struct {
	Pull  vcs.PullID `json:"pull"`
	Stack string     `json:"stack"`
	// Branch is the pull request's base.
	Branch string    `json:"branch"`
	Since  time.Time `json:"since"`
	// MergedAt is set once the pull request is merged.
	MergedAt time.Time `json:"merged_at,omitzero"`
}

// Supersedes reports whether c is a later merge of the same stack into the
// same branch, whose plan therefore holds the changes of earlier too.
func (c Claim) Supersedes(earlier Claim) bool {
	if c.MergedAt.IsZero() || earlier.MergedAt.IsZero() ||
		c.Pull.Repo != earlier.Pull.Repo || c.Branch != earlier.Branch || c.Stack != earlier.Stack {
		return false
	}
	if c.MergedAt.Equal(earlier.MergedAt) {
		return c.Pull.Number > earlier.Pull.Number
	}
	return c.MergedAt.After(earlier.MergedAt)
}

// Merge is an author's last merged change to a state.
type Merge struct {
	Author string    `json:"author"`
	Seen   time.Time `json:"seen"`
}

// Lock guards one state.
type Lock struct {
	State stack.StateID `json:"state"`
	// Claims holds the holder first, then the queue.
	Claims []Claim `json:"claims,omitempty"`
	// Applied is set once the holder has started an apply.
	Applied bool `json:"applied,omitempty"`
	// Apply is the run that is changing the state, or that was Interrupted.
	Apply       string `json:"apply,omitempty"`
	Interrupted bool   `json:"interrupted,omitempty"`
	// Orphans may exist although the state lacks them. They stand from a recovery until the next whole apply.
	Orphans []stack.Orphan `json:"orphans,omitempty"`
	// Unapproved are the merges that no approval covered, and whose changes the state may still lack.
	Unapproved []Merge `json:"unapproved,omitempty"`
	// ChangedAt is when the last apply ended. Plans from before it are outdated.
	ChangedAt time.Time `json:"changed_at,omitzero"`
	// ChangingOutputs is the apply that is changing the state's outputs, and
	// OutputsChangedAt is when the last such ended. Dependents' plans hang on both.
	ChangingOutputs  string    `json:"changing_outputs,omitempty"`
	OutputsChangedAt time.Time `json:"outputs_changed_at,omitzero"`
	// Watchers have no claim, but want to hear when the next apply ends.
	Watchers []vcs.PullID `json:"watchers,omitempty"`
}

// Holder returns the claim that holds the lock, if one does.
func (l *Lock) Holder() (Claim, bool) {
	if len(l.Claims) == 0 {
		return Claim{}, false
	}
	return l.Claims[0], true
}

// Place is 0 for the holder, 1 for the next in the queue, and -1 for a pull
// request with no claim.
func (l *Lock) Place(pull vcs.PullID) int {
	return slices.IndexFunc(l.Claims, func(c Claim) bool { return c.Pull == pull })
}

// Request hands the lock to the claim's pull request or queues it, and reports
// whether anything changed. Asking again keeps the place. A merged pull request
// goes before open ones in the queue, since their plans hold its changes, but
// never takes the lock from its holder.
func (l *Lock) Request(claim Claim) bool {
	if at := l.Place(claim.Pull); at >= 0 {
		old := l.Claims[at]
		if old.Stack == claim.Stack && old.Branch == claim.Branch && old.MergedAt.Equal(claim.MergedAt) {
			return false
		}
		claim.Since = old.Since
		if at == 0 || claim.MergedAt.IsZero() {
			l.Claims[at] = claim
			return true
		}
		l.Claims = slices.Delete(l.Claims, at, at+1)
	}
	at := len(l.Claims)
	for !claim.MergedAt.IsZero() && at > 1 && l.Claims[at-1].MergedAt.IsZero() {
		at--
	}
	l.Claims = slices.Insert(l.Claims, at, claim)
	return true
}

// Release drops a pull request's claim, hands the lock to the next in the
// queue, and reports whether anything changed. A holder stays while its apply
// is running or interrupted.
func (l *Lock) Release(pull vcs.PullID, now time.Time) bool {
	at := l.Place(pull)
	if at < 0 || at == 0 && l.Apply != "" {
		return false
	}
	l.Claims = slices.Delete(l.Claims, at, at+1)
	if at == 0 {
		l.Applied = false
		if len(l.Claims) > 0 {
			l.Claims[0].Since = now
		}
	}
	return true
}

// MayApply reports whether pull holds the lock and no apply is in the way.
func (l *Lock) MayApply(pull vcs.PullID) bool { return l.Place(pull) == 0 && l.Apply == "" }

// BeginApply records run as the state's one apply, if pull MayApply.
func (l *Lock) BeginApply(pull vcs.PullID, run string) bool {
	if !l.MayApply(pull) {
		return false
	}
	l.Apply, l.Applied = run, true
	return true
}

// Watch adds a watcher, and reports whether it is new.
func (l *Lock) Watch(pull vcs.PullID) bool {
	if slices.Contains(l.Watchers, pull) {
		return false
	}
	l.Watchers = append(l.Watchers, pull)
	return true
}

// EndApply records that the state is saved, or that a person has recovered it.
func (l *Lock) EndApply(now time.Time) {
	l.Apply, l.Interrupted, l.ChangedAt = "", false, now
}
