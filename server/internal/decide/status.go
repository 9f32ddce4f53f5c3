package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// Statuses gives the commit statuses that a pull request's head should have.
// Their text changes seldom, as forges cap the number of updates.
func Statuses(tx store.Tx, p *store.Pull, style Style) []vcs.Status {
	if p.State == vcs.Closed || p.Ignored || p.Problem == "" && p.Source.Commit == "" {
		return nil
	}
	w := newWords(tx, p, style)
	plan := vcs.Status{Commit: p.Head, Branch: p.HeadBranch, URL: w.pullURL()}
	apply, policy := plan, plan
	plan.Name, apply.Name = style.StatusPrefix+"plan", style.StatusPrefix+"apply"
	plan.State, plan.Description = planStatus(p)
	apply.State, apply.Description = applyStatus(p)
	if apply.State == vcs.Success && headIsOwedElsewhere(tx, p) {
		apply.State, apply.Description = vcs.Pending, "Another pull request has this commit, and has not applied it"
	}
	// Whoever sees the plan status turn final finds the others in place.
	if p.Policy.Checked || slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return checks(s.Rules) != "" }) {
		policy.Name = style.StatusPrefix + "policy_check"
		policy.State, policy.Description = w.policyStatus()
		return []vcs.Status{policy, apply, plan}
	}
	return []vcs.Status{apply, plan}
}

// headIsOwedElsewhere guards against a green that would show on another pull
// request too, since a status belongs to a commit.
func headIsOwedElsewhere(tx store.Tx, p *store.Pull) bool {
	for _, id := range tx.PullsAt(p.ID.Repo, p.Head) {
		if id == p.ID {
			continue
		}
		other := tx.Pull(id)
		if state, _ := applyStatus(other); state != vcs.Success && mayLock(other) {
			return true
		}
	}
	return false
}

func count(p *store.Pull, match func(*store.Stack) bool) (n int) {
	for _, s := range p.Stacks {
		if match(s) {
			n++
		}
	}
	return n
}

func inPhase(phases ...store.Phase) func(*store.Stack) bool {
	return func(s *store.Stack) bool { return slices.Contains(phases, s.Phase) }
}

func stacks(n int) string { return string(comment.Count(n, "stack")) }

const (
	tooManyStacks    = "Too many stacks; the comment says what to do"
	unexplainedFiles = "No stack claims a changed file; the comment says what to do"
)

func planStatus(p *store.Pull) (vcs.StatusState, string) {
	failed := count(p, func(s *store.Stack) bool { return s.Phase == store.PlanFailed && len(s.WaitsFor) == 0 })
	idle := count(p, func(s *store.Stack) bool { return s.Phase == store.Idle && !s.Done && !s.Dormant })
	switch {
	case p.Oversized:
		return vcs.Failure, tooManyStacks
	case p.Problem != "":
		return vcs.Failure, "Cannot plan; the comment says why"
	case awaitsPreparation(p) || count(p, func(s *store.Stack) bool { return planning(s) || inApply(s) && s.Head != p.Head }) > 0:
		return vcs.Pending, "Planning"
	case failed > 0:
		return vcs.Failure, stacks(failed) + " failed to plan"
	case idle > 0:
		return vcs.Pending, "Comment plan to plan " + stacks(idle)
	case len(p.Unexplained) > 0:
		return vcs.Pending, unexplainedFiles
	case len(p.Stacks) == 0:
		return vcs.Success, "No stack is affected"
	}
	return vcs.Success, stacks(len(p.Stacks)) + " planned"
}

func applyStatus(p *store.Pull) (vcs.StatusState, string) {
	failed := count(p, func(s *store.Stack) bool {
		return s.FailedApply != "" || s.OwesJobs || inPhase(store.ApplyFailed, store.Interrupted)(s)
	})
	failedChecks := count(p, func(s *store.Stack) bool { return s.FailedCheck != nil })
	onMerge := count(p, func(s *store.Stack) bool { return appliesOnMerge(p, s) })
	// These wait for a stack that is not settled, so only a merge to come can leave them over.
	waiting := count(p, func(s *store.Stack) bool {
		return len(s.WaitsFor) > 0 && !appliesOnMerge(p, s) && (s.Dormant || s.Phase == store.NoChanges && !s.PlanDue)
	})
	switch {
	case p.Oversized:
		return vcs.Failure, tooManyStacks
	case p.Problem != "":
		return vcs.Pending, "Not applied yet"
	case count(p, func(s *store.Stack) bool { return s.Intent != nil || s.Phase == store.Applying || s.AfterHooks != "" }) > 0:
		return vcs.Pending, "Applying"
	case failed > 0:
		return vcs.Failure, stacks(failed) + " failed to apply"
	case failedChecks > 0:
		return vcs.Failure, stacks(failedChecks) + " failed a check after the apply"
	case len(p.Unexplained) > 0:
		return vcs.Pending, unexplainedFiles
	case len(p.Stacks) == 0:
		return vcs.Success, "No stack is affected"
	case awaitsPreparation(p):
	case count(p, settled)+onMerge+waiting == len(p.Stacks):
		if onMerge > 0 {
			return vcs.Success, stacks(onMerge) + " will apply on merge"
		}
		return vcs.Success, "Every stack is applied or has no changes"
	case !mayLock(p) && p.GuardsError == "":
		return vcs.Pending, "Previews only: this base branch is not applied"
	}
	return vcs.Pending, "Not applied yet"
}
