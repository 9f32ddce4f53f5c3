package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

func (d *decision) plan(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	switch {
	case s.Phase == store.Interrupted:
		return notPlanned, d.recoverHint(s)
	case s.Done:
		return nothingToDo, "this merged pull request is through with it"
	case order.Command.Flags.Jobs && (s.OneShot.Empty() || s.Removed) && s.Error == "":
		return noJobs(s, order.Command.Selector)
	case s.Downstream && len(s.Because) == 0 && order.Command.Selector.Empty() && (s.Dormant || !order.Command.Flags.Ordinary()):
		return nothingToDo, "this pull request does not touch it"
	case s.Removed && order.Command.Flags.Destroy && !order.Command.Selector.Named(s.Definition):
		return notPlanned, comment.Format("destroying a removed stack needs its name, as in %s", hint("plan --destroy", s))
	}
	if !dueAfterMerge(d.pull, s) {
		d.refuse(s, "a new plan was asked for")
	}
	s.PlanDue, s.Flags, s.Named = true, order.Command.Flags, order.Command.Selector.Named(s.Definition)
	s.Dormant, s.FailedApply, s.OwesJobs = false, "", false
	if s.Named {
		s.FailedCheck = nil
	}
	s.AskedAt, s.AskedBy, s.PausedAt = d.pull.Head, order.By.User, ""
	return accepted, ""
}

// noJobs passes a stack over in silence where a command covers others that may have jobs.
func noJobs(s *store.Stack, selector command.Selector) (verb, detail comment.Markdown) {
	verb, detail = nothingToDo, noJobsHint
	if selector.Named(s.Definition) {
		verb = notPlanned
	}
	if s.Removed {
		detail = "it is removed, so it has no jobs to run"
	}
	return verb, detail
}

const noJobsHint = "it has no one-shot jobs. Declare a `" + stack.DefaultJobsVariable + "` variable, or set `one_shot` in `sluice.yaml`"

func (d *decision) apply(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	p := d.pull
	intent := &store.Intent{Fingerprint: s.ShownAt(order.Made), By: &order.By, Since: d.Now, Named: order.Command.Selector.Named(s.Definition)}
	retry := s.FailedApply != "" && planning(s)
	switch {
	case mayCleanUp(p, s) && intent.Fingerprint == s.CleanUp && s.Blocker == nil && len(d.barriers(s)) == 0:
		// Its plan was not kept. A fresh one is applied only if it is equal.
		s.Intent, s.PlanDue = intent, true
		return accepted, ""
	case s.Phase == store.LeftOut && settled(s):
		return nothingToDo, leftOutHint(s)
	case s.Phase == store.LeftOut && !s.PlanDue:
		return notApplied, leftOutHint(s)
	case s.FailedCheck != nil && inPhase(store.Applied, store.NoChanges)(s) && !s.PlanDue:
		return notApplied, failedCheckHint(s)
	case settled(s) || s.Done:
		return nothingToDo, "there are no changes left"
	case s.Phase == store.Interrupted:
		return notApplied, d.recoverHint(s)
	case s.Phase == store.Applying || s.Intent != nil:
		return "Is already applying", ""
	case s.OwesJobs && !hasPlan(s):
		return notApplied, owedJobsHint(s)
	case s.Removed && (retry || s.Plan != nil) && !intent.Named:
		return notApplied, comment.Format("destroying a removed stack needs its name, as in %s", hint("apply", s))
	case retry:
		// The plan of what is left goes on if it equals the one that failed.
	case len(s.WaitsFor) > 0 && !hasPlan(s) && !planning(s):
		// The reply tells what came of it after its upstream.
		return accepted, ""
	case s.PlanDue && len(s.Shown) > 0:
		return notApplied, inputsChanged
	case planning(s):
		return notApplied, "it is still being planned. Review the plan when it is shown, then comment `apply`"
	case s.Phase == store.Orphaned:
		return notApplied, d.removalHint(s)
	case s.Plan == nil && s.Phase == store.PlanFailed:
		return notApplied, "its plan failed. The plan comment has the error, and what to do next"
	case s.Plan == nil:
		return notApplied, comment.Format("it has no plan. Comment %s first", hint("plan", s))
	case s.Rules.ApplyOn == stack.OnMerge && p.State == vcs.Open:
		return notApplied, "it is applied on merge (`apply_on: merge`), so merge the pull request"
	case intent.Fingerprint != s.Plan.Fingerprint:
		return notApplied, "its plan was shown only after that comment was made. Review it, then comment `apply` again"
	}
	unmet := d.unmet(s, intent)
	if !d.reviewed() {
		unmet = d.barriers(s)
	}
	if d.freeze.Holds() {
		unmet = append(unmet, d.freezeHint())
	}
	if s.Blocker != nil && mayLock(p) {
		unmet = append(unmet, d.lockHint(s))
	}
	if len(unmet) > 0 {
		return notApplied, comment.Join(unmet, "; ")
	}
	s.Intent, s.PausedAt, s.OnRequest = intent, "", false
	if s.Phase == store.ApplyFailed {
		// Its plan is spent. A fresh one is applied only if it is equal.
		s.PlanDue = true
	}
	return accepted, ""
}

func (d *decision) cancel(s *store.Stack, _ Order) (verb, detail comment.Markdown) {
	switch {
	case s.Phase == store.Applying:
		d.stopRun(s.Run)
		s.PlanDue = false
		verb, detail = "Is stopping the apply of", "Terraform gets time to save its state"
	case s.Recovering:
		d.stopRun(s.Recovery)
		return "Is stopping the recovery of", "`recover` can start it again"
	case planning(s):
		d.refuse(s, "it was cancelled")
		d.reset(s)
		s.PlanDue, s.Flags = false, s.Flags.Full()
		verb, detail = "Cancelled the plan of", "comment `plan` to start again"
	case s.Intent != nil:
		d.refuse(s, "it was cancelled")
		verb, detail = "Cancelled the apply of", "it had not started, so `apply` can start it again"
	default:
		return nothingToDo, "no plan or apply is under way"
	}
	s.PausedAt = d.pull.Head
	return verb, detail
}

func (d *decision) unlock(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	const notUnlocked = "Did not unlock"
	p := d.pull
	leave := s.Removed && order.Command.Selector.Named(s.Definition) && !settled(s)
	switch {
	case s.Phase == store.Applying:
		return notUnlocked, "its apply is running. Wait for it, or comment `cancel`"
	case s.Phase == store.Interrupted:
		return notUnlocked, d.recoverHint(s)
	case dueAfterMerge(p, s):
		return notUnlocked, "its apply is due after the merge. Wait for it, or comment `cancel` first"
	case leave && strandsKeptState(s):
		return notUnlocked, comment.Format("that would strand its state. %s", keptStateRemedy)
	case s.Downstream && !s.Dormant && !s.Touched && len(s.Because) == 0 && !order.Command.Selector.Empty():
		d.refuse(s, "it was unlocked")
		d.abandon(s)
		p.Stacks = slices.DeleteFunc(p.Stacks, func(other *store.Stack) bool { return other == s })
		return "Unlocked", "it is no longer part of this pull request, and gets the new outputs with its next plan"
	case s.Dormant && p.State != vcs.Merged && !order.Command.Selector.Empty():
		return notUnlocked, comment.Format("it has no lock yet, and can be left out once %s is applied", comment.CodeList(s.WaitsFor, 3))
	case s.Dormant && p.State != vcs.Merged:
		s.PausedAt = p.Head
		return nothingToDo, "there is no lock or plan"
	case s.Done || !leave && !s.Engaged && !s.PlanDue && len(s.AppliedStates) == 0 && s.FailedCheck == nil && p.State != vcs.Merged:
		return nothingToDo, "there is no lock or plan"
	}
	d.refuse(s, "it was unlocked")
	d.abandon(s)
	s.PausedAt = p.Head
	switch {
	case leave:
		s.Phase = store.Left
		return "Unlocked", "its resources are left as they are, and no longer hold up this pull request"
	case p.State == vcs.Merged:
		s.Phase, s.Dormant, s.SkippedAt = store.GivenUp, false, d.Now
		return "Unlocked", "its merged changes are not applied, and will be part of its next plan"
	case s.Added && len(s.Because) == 0 && !s.Touched:
		p.Stacks = slices.DeleteFunc(p.Stacks, func(other *store.Stack) bool { return other == s })
		return "Unlocked", "it is no longer part of this pull request"
	}
	return "Unlocked", "its plan is dropped. Comment `plan`, or push, to plan and lock it again"
}
