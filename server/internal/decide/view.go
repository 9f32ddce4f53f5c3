package decide

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/comment"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// View gives what the live comment shows of a pull request.
func View(tx store.Tx, p *store.Pull, style Style) comment.View {
	w := newWords(tx, p, style)
	view := comment.View{
		Head: p.Head, Base: p.Source.Tip, BaseBranch: p.BaseBranch,
		Merged: p.State == vcs.Merged, Closed: p.State == vcs.Closed,
		Summary: p.Policy.Summary, Problem: p.Problem,
		Notices: w.notices(), Unclaimed: p.Unclaimed, URL: w.pullURL(),
	}
	if p.Problem != "" {
		// The stacks are those of an older commit; only an apply still matters.
		view.Unclaimed = nil
	}
	for _, s := range p.Stacks {
		if p.Problem == "" || inApply(s) {
			view.Stacks = append(view.Stacks, w.row(tx, s))
		}
	}
	view.Next = w.nextSteps()
	return view
}

// WorthAComment is false where the statuses say it all, as for a change to docs.
func WorthAComment(p *store.Pull) bool {
	unclaimed := slices.ContainsFunc(p.Unclaimed, func(name string) bool { return !strings.EqualFold(path.Ext(name), ".md") })
	return p.State != vcs.Closed && !p.Ignored && (len(p.Stacks) > 0 || p.Problem != "" || len(p.Warnings) > 0 || unclaimed)
}

// Busy reports whether View is about to change by itself.
func Busy(p *store.Pull) bool {
	return slices.ContainsFunc(p.Stacks, running)
}

// Unshown gives, by stack name, the fingerprints of the plans in View that are
// not on record as Shown.
func Unshown(p *store.Pull) map[string]string {
	plans := map[string]string{}
	for _, s := range p.Stacks {
		fingerprint := s.CleanUp
		if hasPlan(s) {
			fingerprint = s.Plan.Fingerprint
		}
		if fingerprint != "" && p.Problem == "" && fingerprint != lastShown(s) {
			plans[s.Name] = fingerprint
		}
	}
	return plans
}

func (w words) pullURL() string {
	id := w.pull.ID
	return w.style.PublicURL + (&url.URL{Path: "/pulls/" + id.Repo.String() + "/" + strconv.Itoa(id.Number)}).EscapedPath()
}

func (w words) notices() []comment.Markdown {
	p := w.pull
	var notices []comment.Markdown
	if p.GuardsError != "" {
		notices = append(notices, comment.Format("Nothing can be applied until `sluice.yaml` on the default branch is fixed: %s.", sentence(p.GuardsError)))
	}
	if len(p.Deadlock) > 0 {
		others := make([]comment.Markdown, len(p.Deadlock))
		for i, other := range p.Deadlock {
			others[i] = w.pullRef(other)
		}
		notices = append(notices, comment.Format("This pull request and %s wait for each other's locks. "+
			"Comment `unlock` on one of them to let the other go first.", comment.Join(others, ", ")))
	}
	for _, warning := range p.Warnings {
		notices = append(notices, comment.Text(warning))
	}
	return notices
}

func (w words) row(tx store.Tx, s *store.Stack) comment.Row {
	row := comment.Row{Findings: w.findings(s), Name: s.Name, Because: s.Because, Warnings: s.Warnings}
	row.State, row.Note = w.state(s)
	if s.Phase != store.Idle && s.Phase != store.Superseded && s.Phase != store.GivenUp {
		w.showRuns(tx, &row, s)
		w.showRecovery(tx, &row, s)
	}
	switch failed, found := tx.Run(s.FailedApply); {
	case row.State == comment.ApplyFailed && found && failed.Result != nil:
		row.Error, row.URL = failed.Result.Error, w.runURL(s.FailedApply)
	case row.State == comment.Waiting && s.Phase == store.PlanFailed:
		row.Error = ""
	case s.Phase == store.PlanFailed:
		row.Error = cmp.Or(row.Error, s.Error, s.Failure)
	}
	return row
}

func (w words) runURL(id string) string { return w.style.PublicURL + "/runs/" + id }

func (w words) showRuns(tx store.Tx, row *comment.Row, s *store.Stack) {
	run, found := tx.Run(s.Run)
	if !found {
		return
	}
	row.URL = w.runURL(s.Run)
	row.Flags = run.Spec.Flags.Words()
	if run.Result != nil && run.Result.Error != "" && s.Phase != store.Left {
		row.Error = run.Result.Error
	}
	if s.Plan != nil && s.Plan.Run != s.Run {
		if run.Result != nil {
			row.Warnings = slices.Concat(row.Warnings, run.Result.Warnings)
		}
		run, _ = tx.Run(s.Plan.Run)
	}
	// A result that no decision has taken in yet is not shown.
	if run.Result != nil && s.Phase != store.Planning {
		showResult(row, s, run.Spec, *run.Result)
		var planned []stack.PlannedJob
		if run.Result.Plan != nil {
			planned = run.Result.Plan.Jobs
		}
		row.Jobs = w.jobs(tx, s, planned)
	}
}

func showResult(row *comment.Row, s *store.Stack, spec executor.Spec, result executor.Result) {
	row.Warnings = slices.Concat(row.Warnings, result.Warnings)
	if result.EngineVersion != "" {
		row.Engine = string(spec.Stack.Engine) + " " + result.EngineVersion
	}
	plan := result.Plan
	if plan == nil {
		return
	}
	if !plan.Opaque {
		row.Counts = &plan.Counts
	}
	if plan.Changes {
		row.Destroys, row.Replaces, row.Diff = plan.Destroys, plan.Replaces, plan.Diff
	}
	if hasPlan(s) && s.OnBase && result.Resources == 0 && plan.Counts.Add > 0 {
		row.Warnings = append(row.Warnings, "The stack exists on the base branch, but its state is empty. Check that this is the right state.")
	}
}

func (w words) state(s *store.Stack) (comment.State, comment.Markdown) {
	p := w.pull
	switch {
	case s.FailedApply != "" && s.Intent == nil && hasPlan(s):
		return comment.ApplyFailed, "the plan shows what is left"
	case s.FailedApply != "" && s.Intent == nil:
		return comment.ApplyFailed, ""
	case s.OwesJobs && inPhase(store.NoChanges, store.Applied)(s):
		return comment.ApplyFailed, "its jobs did not all finish"
	case len(s.WaitsFor) > 0 && !running(s) && !inApply(s) && (s.Phase != store.Idle || s.Dormant || s.Intent != nil):
		return comment.Waiting, comment.Format("waits for %s", comment.CodeList(s.WaitsFor, 3))
	}
	switch s.Phase {
	case store.Planning:
		return comment.Planning, w.lockNote(s)
	case store.PlanFailed:
		return comment.PlanFailed, ""
	case store.NoChanges:
		return comment.NoChanges, ""
	case store.Planned:
		return w.plannedState(s)
	case store.ApplyQueued:
		return comment.Applying, "queued"
	case store.Applying:
		return comment.Applying, ""
	case store.Applied:
		return comment.Applied, ""
	case store.ApplyFailed:
		return comment.ApplyFailed, ""
	case store.Interrupted:
		if s.Recovering {
			return comment.Interrupted, "recovering"
		}
		return comment.Interrupted, ""
	case store.Orphaned:
		return comment.Removed, ""
	case store.Left:
		return comment.Removed, "its resources are left"
	case store.Superseded:
		return comment.Superseded, comment.Format("by %s", w.pullRef(*s.Successor))
	case store.GivenUp:
		return comment.NotPlanned, "unlocked"
	case store.Idle:
	}
	switch {
	case s.PlanDue:
		return comment.Planning, w.lockNote(s)
	case p.State == vcs.Closed || s.Done:
		return comment.NotPlanned, ""
	}
	return comment.NotPlanned, whyNoAutoplan(p, s)
}

func (w words) plannedState(s *store.Stack) (comment.State, comment.Markdown) {
	switch {
	case !mayLock(w.pull):
		return comment.Preview, ""
	case len(s.Plan.Mocked) > 0:
		return comment.Preview, "from mock outputs"
	case s.Blocker != nil:
		return comment.Waiting, w.lockNote(s)
	case s.Intent != nil && w.freeze.Holds():
		return comment.Waiting, "applies are frozen"
	case s.Intent != nil:
		return comment.Applying, "queued"
	case len(w.blocking(s)) > 0:
		return comment.Planned, "fails a policy"
	case s.Plan.Flags.Partial():
		return comment.Planned, "in part"
	case appliesOnMerge(w.pull, s):
		return comment.Planned, "applies on merge"
	}
	return comment.Planned, ""
}

func (w words) lockNote(s *store.Stack) comment.Markdown {
	switch {
	case s.Blocker == nil || !mayLock(w.pull):
		return ""
	case s.BlockerInterrupted:
		return comment.Format("blocked by an interrupted apply of %s", w.pullRef(*s.Blocker))
	case s.Place == 0:
		return comment.Format("locked by %s", w.pullRef(*s.Blocker))
	}
	return comment.Format("locked by %s, number %s in the queue", w.pullRef(*s.Blocker), comment.Markdown(strconv.Itoa(s.Place)))
}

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
		names := comment.CodeList(group.names, 3)
		if len(group.names) == len(w.pull.Stacks) && len(group.names) > 1 {
			names = "Each stack"
		}
		lines = append(lines, comment.Format("%s: %s.", names, comment.Markdown(group.Detail)))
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
		needs = append(needs, w.unmet(s, &store.Intent{Fingerprint: s.Plan.Fingerprint, By: &store.Person{}})...)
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
