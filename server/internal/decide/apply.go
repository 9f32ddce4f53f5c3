package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/server/internal/comment"
)

// A plan that was made for an apply is good for at least this long, or a tiny
// max_plan_age would have it planned for ever.
const minPlanAge = time.Minute

// wishOnApproval wishes for an apply once the requirements seem to hold.
// advanceApply then reads them again.
func (d *decision) wishOnApproval(s *store.Stack, o *order) {
	p := d.pull
	if !appliesOnApproval(p, s) || !workable(p) || s.Phase != store.Planned || s.PlanDue || s.Preview || s.Intent != nil {
		return
	}
	intent := &store.Intent{Fingerprint: s.Plan.Fingerprint, Since: d.Now}
	inFlux, _ := d.upstreamInFlux(s)
	if intent.Fingerprint == lastShown(s) && !inFlux && len(o.ahead(s, false)) == 0 && !d.declined[s] && len(d.unmet(s, intent)) == 0 {
		s.Intent = intent
	}
}

// advanceApply takes a wish as far as it can go. The same checks run when the
// apply is queued and, on facts read anew, when its turn has come.
func (d *decision) advanceApply(s *store.Stack, o *order) {
	queued := s.Phase == store.ApplyQueued
	if s.Intent == nil || s.PlanDue || !hasPlan(s) || queued && !d.ready[s.Run] && !d.reviewed() {
		return
	}
	needed := d.locksOf(s)
	inFlux, interrupted := d.upstreamInFlux(s)
	switch unmet := d.unmet(s, s.Intent); {
	case d.reviewed() && len(unmet) > 0:
		d.refuse(s, comment.Join(unmet, "; "))
	case d.freeze.Holds() && s.Intent.By != nil:
		// Whoever asked may not be there when the freeze ends.
		d.refuse(s, d.freezeHint())
	case d.freeze.Holds():
		d.withdraw(s)
	case s.BlockerInterrupted:
		d.refuse(s, d.lockHint(s))
	case slices.ContainsFunc(needed, func(lock locks.Lock) bool { return lock.Interrupted }):
		d.refuse(s, "another apply on its state was interrupted, and has to be recovered first")
	case interrupted:
		d.refuse(s, "the apply of a stack whose outputs it reads was interrupted, and has to be recovered first")
	case !d.mayApply(needed) || inFlux || len(s.WaitsFor)+len(o.ahead(s, s.Intent.Named)) > 0 ||
		!queued && (d.crowded(s) || d.awaitsHooks(runspec.Apply)):
		if !queued || d.ready[s.Run] {
			d.withdraw(s)
		}
	case !d.reviewed():
		d.withdraw(s)
		d.wantsFacts = true
	case !d.preparedFor(s):
		d.withdraw(s)
	case d.outdated(s, needed):
		s.PlanDue = true
	case !queued:
		if d.hooksLet(runspec.Apply, s.Intent.User()) {
			d.queueApply(s)
		}
	case d.ready[s.Run]:
		d.startApply(s)
	}
}

// reviewed reports whether the requirements were read for this very decision.
func (d *decision) reviewed() bool { return d.fresh() && d.Facts.Review != nil }

// preparedFor reports whether a stack's generated files are newer than the wish to apply it.
// Only running the hooks again shows what was changed upstream without Sluice.
func (d *decision) preparedFor(s *store.Stack) bool {
	if len(s.Upstream) == 0 {
		return true
	}
	d.prepareAfter(s.Intent.Since)
	return !awaitsPreparation(d.pull)
}

// outdated reports whether a plan has to be made again, and found equal, first.
func (d *decision) outdated(s *store.Stack, needed []locks.Lock) bool {
	overtaken := slices.ContainsFunc(needed, func(lock locks.Lock) bool { return s.Plan.Started.Before(lock.ChangedAt) })
	if s.Preview || s.Plan.Format < store.PlanFormat || d.upstreamChanged(s) || overtaken {
		return true
	}
	limit := s.Rules.MaxPlanAge
	if limit > 0 && s.Plan.Started.After(s.Intent.Since) {
		limit = max(limit, minPlanAge)
	}
	return limit > 0 && d.Now.Sub(s.Plan.Ended) > limit
}

func (d *decision) queueApply(s *store.Stack) {
	plan, found := d.tx.Run(s.Plan.Run)
	if !found {
		s.PlanDue = true
		return
	}
	spec := plan.Spec
	spec.Op, spec.PlanID, spec.State, spec.TrustedName = runspec.Apply, s.Plan.Run, s.State, s.TrustedName
	spec.StepVars = d.stepVars(runspec.Apply, s.Intent.User())
	s.Phase, s.Run = store.ApplyQueued, d.addRun(spec, s.Intent.User())
	d.expectOutcome(s)
}

// startApply records the apply, after which it may begin and its plan is spent.
func (d *decision) startApply(s *store.Stack) {
	s.Attempt = &store.Attempt{
		Intent: *s.Intent, Touched: s.Touched, AppliedCommit: s.AppliedCommit,
		AppliedStates: slices.Clone(s.AppliedStates), AppliedHead: d.pull.AppliedHead,
	}
	keepLocks(s)
	d.beginApply(s)
	d.changeRun(s.Run, func(run *store.Run) {
		run.Started = d.Now
		s.AppliedCommit = run.Spec.Source.Commit
		d.recordJobStarts(s, *run)
	})
	// Whatever comes of the apply, no plan that follows by itself runs the jobs again.
	s.Flags.Jobs = false
	d.announceOutputs(s)
	s.Phase, s.Intent, s.Touched, s.FailedApply = store.Applying, nil, true, ""
	s.Attempt.HasDependents = slices.ContainsFunc(d.Facts.Report.Stacks, func(other impact.Stack) bool {
		return slices.Contains(other.DependsOn, s.Name)
	})
	d.pull.AppliedHead = d.pull.Head
}

func (d *decision) applyEnded(s *store.Stack, run store.Run) {
	s.Failure = firstLine(run.Result.Error)
	d.auditEnd(s, run)
	jobs := d.recordJobEnds(run)
	attempt := s.Attempt
	if s.Attempt = nil; attempt != nil && run.Result.Outdated {
		d.applyDeclined(s, run, *attempt)
		return
	}
	if attempt != nil && attempt.HasDependents {
		d.prepareAfter(d.Now)
	}
	s.OwesJobs = s.OwesJobs || run.Spec.Flags.Jobs && run.Result.Outcome != runspec.Succeeded && !s.Flags.Jobs && slices.ContainsFunc(jobs, undone)
	switch run.Result.Outcome {
	case runspec.Interrupted:
		d.interrupt(s, run)
		return
	case runspec.Succeeded:
		s.Phase, s.FailedCheck = store.Applied, nil
		d.readState(s, run)
		d.clearUnapproved(s, s.Plan.Flags)
		// What is destroyed next at the same address is another object.
		dropSpentWaivers(s, slices.DeleteFunc(slices.Clone(s.Plan.Findings), func(f stack.Finding) bool { return f.Set == stack.ProtectSet }))
		var detail comment.Markdown
		if !s.PlanDue {
			s.Flags = s.Plan.Flags.Full()
		}
		if s.Plan.Flags.Partial() {
			s.PlanDue, detail = true, "that was only a part, so a full plan follows"
		}
		if s.Plan.Flags.Destroy && !s.Removed && detail == "" {
			detail = "it is destroyed, but its next plan creates it again unless its code is removed"
		}
		if len(stack.HooksOn(string(runspec.Apply), d.pull.Policy.Hooks.After)) > 0 {
			s.AfterHooks = store.HooksDue
		}
		if run.Result.FailedAfter != "" {
			d.failCheck(s, run.Spec.ID, run.Result.FailedAfter)
			detail = failedCheckHint(s)
		}
		d.conclude(s, "Applied", cmp.Or(detail, jobsDetail(jobs)))
	case runspec.Cancelled:
		s.Phase = store.ApplyFailed
		var cause comment.Markdown
		if !run.Stop {
			cause = "Sluice had to stop, so Terraform was interrupted and saved its state; "
		}
		d.conclude(s, "Cancelled the apply of", comment.Format("%ssome changes may have been made. The plan is spent; %s",
			cause, whatIsLeft(jobs, "comment `plan` to see what is left")))
	default:
		// Showing what is left lets the next apply comment carry on from here.
		s.Phase, s.FailedApply, s.PlanDue, s.OnRequest = store.ApplyFailed, s.Run, true, true
		d.conclude(s, failedToApply, comment.Format("%s. The plan is spent; %s",
			sentence(s.Failure), whatIsLeft(jobs, "review what is left, then comment `apply`")))
		d.countFailure(s)
	}
	d.dropRun(s.Plan.Run)
	d.noteOrphans(run, run.Result.Orphans)
	d.endApply(s)
}

// applyDeclined follows an apply that changed nothing, as what its plan had read has changed.
// A fresh plan is applied if it is equal, but only once, so that this ends.
func (d *decision) applyDeclined(s *store.Stack, run store.Run, before store.Attempt) {
	s.Touched, s.AppliedCommit, s.AppliedStates = before.Touched, before.AppliedCommit, before.AppliedStates
	d.pull.AppliedHead = before.AppliedHead
	if !s.PlanDue {
		s.Flags = s.Plan.Flags
	}
	d.endApply(s)
	d.reset(s)
	d.prepareAfter(d.Now)
	s.PlanDue = !run.Stop
	if before.Intent.Outdated != "" || run.Stop {
		s.OnRequest = true
		d.conclude(s, notApplied, comment.Format("%s. Review the next plan, then comment `apply`", sentence(run.Result.Error)))
		return
	}
	before.Intent.Outdated = firstLine(run.Result.Error)
	s.Intent = &before.Intent
}

// failCheck leaves a stack applied, but in the way of its dependents, later waves and the merge.
func (d *decision) failCheck(s *store.Stack, run, failure string) {
	s.FailedCheck = &store.FailedCheck{Run: run, Error: firstLine(failure)}
	d.countFailure(s)
}

// endApply ends the stack's run on all the locks that it has begun on.
func (d *decision) endApply(s *store.Stack) {
	for _, lock := range d.locksUnder(s.Run) {
		d.endApplyOn(lock)
	}
	d.changeAnnounced(s, func(lock *locks.Lock) {
		lock.ChangingOutputs, lock.OutputsChangedAt = "", d.Now
		d.tellWatchers(lock)
	})
	s.Announced = nil
}

// withdraw takes back an apply that has not started. The plan and the wish stay.
func (d *decision) withdraw(s *store.Stack) {
	if s.Phase == store.ApplyQueued {
		d.stopRun(s.Run)
		s.Phase, s.Run = store.Planned, s.Plan.Run
	}
}

// refuse ends the wish to apply a stack, if there is one, and says why.
func (d *decision) refuse(s *store.Stack, reason comment.Markdown) {
	d.endIntent(s, notApplied, reason)
}

const (
	notPlanned    comment.Markdown = "Did not plan"
	notApplied    comment.Markdown = "Did not apply"
	failedToApply comment.Markdown = "Failed to apply"
)

func (d *decision) endIntent(s *store.Stack, verb, detail comment.Markdown) {
	if s.Intent != nil {
		d.withdraw(s)
		s.Intent, d.declined[s] = nil, true
		d.conclude(s, verb, detail)
	}
}
