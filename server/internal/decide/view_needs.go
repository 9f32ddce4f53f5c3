package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// nextSteps says what is still needed, a line for all stacks that need the same.
func (w words) nextSteps() []comment.Markdown {
	var needs []store.Outcome
	o := newOrder(w.pull)
	for _, s := range w.pull.Stacks {
		if steps := w.needs(s, o); len(steps) > 0 && (workable(w.pull) || s.Phase == store.Interrupted) {
			needs = append(needs, outcome(s, "", comment.Join(steps, "; ")))
		}
	}
	var lines []comment.Markdown
	for _, group := range groupByFate(needs) {
		names, detail := comment.CodeList(group.names, 3), group.detail()
		if len(group.names) == len(w.pull.Stacks) && len(group.names) > 1 {
			names, detail = "Each stack", comment.Markdown(group.Detail)
		}
		lines = append(lines, comment.Format("%s: %s.", names, detail))
	}
	if p := w.pull; len(p.Unexplained) > 0 && workable(p) && p.State == vcs.Open {
		lines = slices.Insert(lines, 0, comment.Format("%s: this looks like infrastructure, but no stack reads it, so the statuses stay pending. "+
			"In `sluice.yaml`, name it in a stack's `var_files`, `tenants` or `watch`, or list it under `ignore`.", comment.CodeList(p.Unexplained, namesPerLine)))
	}
	return capLines(lines)
}

func (w words) needs(s *store.Stack, o *order) []comment.Markdown {
	only := func(need comment.Markdown) []comment.Markdown { return []comment.Markdown{need} }
	switch {
	case s.Phase == store.Interrupted:
		return only(w.recoverHint(s))
	case s.Done || planning(s):
		return nil
	case len(s.WaitsFor) > 0 && !hasPlan(s) && (s.Phase != store.Idle || s.Dormant):
		return only(waitHint(s))
	case s.Phase == store.Idle:
		return only("a writer has to comment `plan`")
	case s.Phase == store.PlanFailed && s.UnfinishedJob:
		return only(comment.Format("a job did not finish. Check what it did, then comment %s to run it again", hint("plan --jobs", s)))
	case s.OwesJobs && inPhase(store.NoChanges, store.Applied, store.ApplyFailed)(s):
		return only(owedJobsHint(s))
	case s.Phase == store.PlanFailed:
		return only("fix the error and push, or comment `plan` to try again")
	case s.Phase == store.ApplyFailed:
		return only("the plan is spent. Push a fix, or comment `plan` to see what is left")
	case s.Phase == store.LeftOut && !settled(s):
		return only(leftOutHint(s))
	case s.FailedCheck != nil && inPhase(store.NoChanges, store.Applied)(s):
		return only(failedCheckHint(s))
	case s.Phase == store.Orphaned:
		return only(w.removalHint(s))
	case s.Phase == store.Planned:
		return append(w.needsFirst(s, o), w.needsToApply(s)...)
	}
	return nil
}

// needsFirst names what goes before a stack, where one apply comment would not see to it.
func (w words) needsFirst(s *store.Stack, o *order) []comment.Markdown {
	onMerge := slices.DeleteFunc(o.ahead(s, true), func(other *store.Stack) bool { return !appliesOnMerge(w.pull, other) })
	switch {
	case len(onMerge) > 0 && s.Rules.ApplyOn != stack.OnMerge:
		return []comment.Markdown{comment.Format("%s, which happens on merge, so move one of them to another pull request", aheadHint(onMerge))}
	case len(s.WaitsFor) > 0:
		return []comment.Markdown{waitHint(s)}
	}
	return nil
}

func (w words) needsToApply(s *store.Stack) []comment.Markdown {
	p := w.pull
	if barriers := w.barriers(s); len(barriers) > 0 {
		return barriers
	}
	var needs []comment.Markdown
	if w.freeze.Holds() {
		needs = append(needs, w.freezeHint())
	}
	if s.Blocker != nil {
		needs = append(needs, w.lockHint(s))
	}
	if s.Intent != nil {
		return needs
	}
	apply := comment.Markdown("`apply`")
	if s.Removed {
		apply = hint("apply", s)
	}
	if p.State == vcs.Merged {
		needs = append(needs, w.unmet(s, &store.Intent{Fingerprint: s.Plan.Fingerprint, By: &store.Person{User: p.Author}})...)
		return append(needs, comment.Format("its merged changes are not applied. Comment %s, or `unlock` to leave them to its next plan", apply))
	}
	needs = append(needs, w.unmet(s, &store.Intent{Fingerprint: s.Plan.Fingerprint})...)
	switch {
	case s.Rules.ApplyOn == stack.OnMerge && s.Removed:
		return append(needs, comment.Format("merge, then comment %s", apply))
	case s.Rules.ApplyOn == stack.OnMerge:
		return append(needs, "merge to apply")
	case appliesOnApproval(p, s):
		return append(needs, "it is applied as soon as the requirements hold")
	case len(needs) > 0:
		return append(needs, comment.Format("then comment %s", apply))
	}
	return append(needs, comment.Format("comment %s", apply))
}
