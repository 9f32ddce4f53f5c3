package decide

import (
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// inApply reports whether a stack's state may be half-written. Nothing but the
// apply's end, or recover, moves it on.
func inApply(s *store.Stack) bool {
	return s.Phase == store.Applying || s.Phase == store.Interrupted
}

// hasPlan reports whether a stack has a saved plan that is not spent.
func hasPlan(s *store.Stack) bool {
	return s.Phase == store.Planned || s.Phase == store.ApplyQueued
}

func running(s *store.Stack) bool {
	return s.Phase == store.Planning || s.Phase == store.ApplyQueued || s.Phase == store.Applying
}

func planning(s *store.Stack) bool { return s.Phase == store.Planning || s.PlanDue }

// settled reports whether a stack's state matches the code at this head, or is not meant to.
func settled(s *store.Stack) bool {
	atRest := inPhase(store.Applied, store.NoChanges, store.Left)(s) || s.Phase == store.LeftOut && s.Exclusion.Apply
	return atRest && !s.PlanDue && !s.OwesJobs && s.FailedCheck == nil && len(s.WaitsFor) == 0
}

// currentFingerprint is empty unless there is a plan that could be applied.
func currentFingerprint(s *store.Stack) string {
	if hasPlan(s) {
		return s.Plan.Fingerprint
	}
	return s.CleanUp
}

func lastShown(s *store.Stack) string {
	if len(s.Shown) == 0 {
		return ""
	}
	return s.Shown[len(s.Shown)-1].Fingerprint
}

// mayLock reports whether the base is one of the branches that lock and apply.
func mayLock(p *store.Pull) bool {
	return slices.ContainsFunc(p.Policy.Branches, func(glob string) bool {
		matched, _ := doublestar.Match(glob, p.BaseBranch)
		return matched
	})
}

// workable reports whether the record describes the pull request as it is now.
func workable(p *store.Pull) bool {
	return p.State != vcs.Closed && !p.Ignored && p.Problem == "" && p.Source.Commit != ""
}

// dueAfterMerge reports whether a merge's own apply is still to come.
func dueAfterMerge(p *store.Pull, s *store.Stack) bool {
	return p.State == vcs.Merged && s.Intent != nil && s.Intent.By == nil
}

// appliesOnMerge reports whether merging now would apply the stack's whole plan.
func appliesOnMerge(p *store.Pull, s *store.Stack) bool {
	whole := s.Phase == store.Planned && !s.Plan.Flags.Partial()
	// What waits for an upstream stack can be planned only after that stack's apply.
	deferred := len(s.WaitsFor) > 0 && (s.Phase == store.PlanFailed || s.Phase == store.NoChanges || s.Phase == store.Applied)
	return p.State == vcs.Open && s.Rules.ApplyOn == stack.OnMerge && (whole || deferred) && !s.PlanDue &&
		!s.OnRequest && s.FailedCheck == nil && s.Blocker == nil && len(words{pull: p}.barriers(s)) == 0
}

// appliesOnApproval reports whether a stack's plan needs no apply comment.
func appliesOnApproval(p *store.Pull, s *store.Stack) bool {
	return s.Rules.ApplyOn == stack.OnApproval && p.State == vcs.Open && !p.Draft && !s.Removed && !s.OnRequest && s.PausedAt != p.Head
}

// moved reports whether a removed stack's state has turned out to live on in another.
func moved(p *store.Pull, s *store.Stack) bool {
	return s.Removed && slices.ContainsFunc(p.Stacks, func(other *store.Stack) bool { return !other.Removed && other.State == s.State })
}
