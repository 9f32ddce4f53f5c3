package decide

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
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
	if w.needsConversion(adviceIn(view)) {
		view.Notices = append(view.Notices, conversionHint)
	}
	return view
}

func adviceIn(view comment.View) string {
	advice := []string{string(comment.Join(view.Next, "\n"))}
	for _, row := range view.Stacks {
		advice = append(append(advice, row.Error), row.Warnings...)
		for _, job := range row.Jobs {
			advice = append(advice, string(job.Note))
		}
	}
	return strings.Join(advice, "\n")
}

// WorthAComment is false where the statuses say it all, as for a change to docs or to an application's code.
func WorthAComment(p *store.Pull) bool {
	return p.State != vcs.Closed && !p.Ignored && (len(p.Stacks) > 0 || p.Problem != "" || len(p.Warnings) > 0 || len(p.Unexplained) > 0)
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
		if fingerprint := currentFingerprint(s); fingerprint != "" && p.Problem == "" && fingerprint != lastShown(s) {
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
		notices = append(notices, comment.Format("Nothing can be applied until the config on the default branch is fixed: %s.", sentence(p.GuardsError)))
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
	if warning := w.ownerWarning(s); warning != "" {
		row.Warnings = append(slices.Clone(row.Warnings), warning)
	}
	if len(s.Because) == 0 {
		row.Cause = cause(s)
	}
	if s.Phase != store.Idle && s.Phase != store.Superseded && s.Phase != store.GivenUp {
		w.showRuns(tx, &row, s)
		w.showRecovery(tx, &row, s)
	}
	switch failed, found := tx.Run(s.FailedApply); {
	case row.State == comment.ApplyFailed && found && failed.Result != nil:
		row.Error, row.URL = failed.Result.Error, w.runURL(s.FailedApply)
	case row.State == comment.Waiting && s.Phase == store.PlanFailed:
		row.Error = ""
	case row.State == comment.Waiting && s.Phase == store.Applied:
		// Its last plan is applied, and would be read as still to come.
		row.Counts, row.Destroys, row.Replaces, row.Diff = nil, nil, nil, ""
	case row.State == comment.Applied && s.FailedCheck != nil:
		row.Error, row.URL = s.FailedCheck.Error, w.runURL(s.FailedCheck.Run)
	case s.Phase == store.LeftOut:
		// What is not applied must not count towards the totals.
		row.Counts, row.Destroys, row.Replaces = nil, nil, nil
	case s.Phase == store.PlanFailed:
		row.Error = cmp.Or(row.Error, s.Error, s.Failure)
	}
	return row
}

// cause says why a stack is in the pull request although no changed file selects it.
func cause(s *store.Stack) comment.Markdown {
	switch {
	case s.Downstream:
		return "depends on a stack whose outputs change"
	case s.Added:
		return "added by a `plan` comment"
	case s.Touched:
		return "applied earlier in this pull request"
	}
	return ""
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

func showResult(row *comment.Row, s *store.Stack, spec runspec.Spec, result runspec.Result) {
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
