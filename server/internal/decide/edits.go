package decide

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

const (
	notEdited comment.Markdown = "Did not change the state of"
	// wholeHead stands for a plan's fingerprint where there is none. An approval of the head covers it.
	wholeHead = "head"
)

// editState runs import or state rm as if it were an apply: it takes the same
// requirements and the lock, which then lasts until merge, close or unlock.
func (d *decision) editState(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	if refusal := d.whyNoEdit(s, order); refusal != "" {
		return notEdited, refusal
	}
	spec := d.planSpec(s)
	spec.Op, spec.Edit, spec.Flags = runspec.Import, order.Command.Edit, order.Command.Flags
	if order.Command.Verb == command.StateRm {
		spec.Op = runspec.StateRm
	}
	spec.StepVars = d.stepVars(spec.Op, order.By.User)
	d.reset(s)
	keepLocks(s)
	d.settleLocks()
	s.Phase, s.Run, s.Touched, s.AppliedCommit = store.Applying, d.addRun(spec, order.By.User), true, spec.Source.Commit
	d.beginApply(s) // whyNoEdit has seen that nobody else holds the locks.
	return answersItself, ""
}

func (d *decision) whyNoEdit(s *store.Stack, order Order) comment.Markdown {
	p := d.pull
	switch {
	case !s.Rules.StateCommands:
		return "`import` and `state rm` are off. Set `state_commands: true` in `sluice.yaml` on the default branch, or use an `import` or `removed` block"
	case p.State != vcs.Open || s.Removed:
		return "that takes an open pull request that has the stack's code"
	case s.Rules.ApplyOn == stack.OnMerge:
		return "it changes only on merge (`apply_on: merge`), so use an `import` or `removed` block"
	case s.Phase == store.Interrupted:
		return d.recoverHint(s)
	case running(s) || planning(s) || s.Intent != nil || d.stateInUse(s) || !d.reviewed():
		return "a run is due or under way. Comment again when it has ended"
	case s.Phase == store.Idle || s.Error != "":
		return comment.Format("it has not been planned. Comment %s first", hint("plan", s))
	case s.Phase == store.LeftOut:
		return leftOutHint(s)
	case s.Phase == store.PlanFailed && s.Snapshot == nil && d.pointsAnew(s):
		return "this pull request points it at a state that no plan has read, so its guards are unknown. Have its plan succeed first"
	case order.CommentID < p.LastStop || p.HeadSeen.After(order.Made.Local):
		return "a push, `cancel` or `unlock` has come since that comment. Comment again to go ahead"
	case d.freeze.Holds():
		return d.freezeHint()
	case s.Blocker != nil && mayLock(p):
		return d.lockHint(s)
	case slices.ContainsFunc(d.locksOf(s), func(lock locks.Lock) bool { return lock.Apply != "" }):
		return "another apply on its state has to end, or be recovered, first"
	}
	intent := &store.Intent{Fingerprint: wholeHead, By: &order.By}
	if hasPlan(s) {
		intent.Fingerprint = s.Plan.Fingerprint
	}
	// The plan's findings do not count, as it is not what is carried out.
	unplanned := *s
	unplanned.Phase, unplanned.Plan = store.Idle, nil
	return comment.Join(d.unmet(&unplanned, intent), "; ")
}

// reviewEdit stops one that still waits for its turn when its pull request is no longer what was approved.
func (d *decision) reviewEdit(s *store.Stack) {
	if s.Phase != store.Applying || s.Plan != nil || d.pull.State == vcs.Open && s.Head == d.pull.Head {
		return
	}
	if run, _ := d.tx.Run(s.Run); run.Started.IsZero() && !run.Stop {
		d.stopRun(s.Run)
	}
}

func (d *decision) editEnded(s *store.Stack, run store.Run) {
	d.auditEnd(s, run)
	d.endApply(s)
	s.Phase, s.PlanDue, s.OnRequest, s.Flags = store.Idle, true, s.Rules.ApplyOn == stack.OnApproval, s.Flags.Full()
	s.AskedAt, s.AskedBy, s.PausedAt = d.pull.Head, run.By, ""

	addresses := comment.CodeList(run.Spec.Edit.Addresses, namesPerLine)
	var said comment.Markdown
	switch {
	case run.Result.Outcome != runspec.Succeeded:
		said = comment.Format("**Failed to change the state of** %s: %s", comment.Code(s.Name), sentence(cmp.Or(run.Result.Error, "it was cancelled")))
	case run.Spec.Op == runspec.Import:
		said = comment.Format("**Imported** %s into %s", addresses, comment.Code(s.Name))
	default:
		said = comment.Format("**Removed** %s from the state of %s", addresses, comment.Code(s.Name))
	}
	said = comment.Format("%s (%s). A new plan follows.", said, comment.Link("log", d.runURL(run.Spec.ID)))
	if run.Result.Backup != "" {
		said = comment.Format("%s\n\n%s", said, d.Style.backupHint(run.Result.Backup))
	}
	for _, warning := range run.Result.Warnings {
		said = comment.Format("%s\n\n%s", said, comment.Text(warning))
	}
	d.reply(said)
}

func (s Style) backupHint(path string) comment.Markdown {
	if s.Shared {
		return comment.Format("A copy of the state as it was found is at %s in the database; `sluice files get` prints it.", comment.Code(path))
	}
	return comment.Format("A copy of the state as it was found is at %s in the data directory.", comment.Code(path))
}
