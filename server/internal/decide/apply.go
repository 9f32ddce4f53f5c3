package decide

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
)

// A plan that was made for an apply is good for at least this long, or a tiny
// max_plan_age would have it planned for ever.
const minPlanAge = time.Minute

// requestOnApproval asks for an apply once the requirements seem to hold.
// advanceApply then reads them again.
func (d *decision) requestOnApproval(s *store.Stack, o *order) {
	p := d.pull
	if !AppliesOnApproval(p, s) || !p.Workable() || s.Phase != store.Planned || s.PlanDue || s.Preview || s.ApplyRequest != nil {
		return
	}
	request := &store.ApplyRequest{Fingerprint: s.Plan.Fingerprint, Since: d.Now}
	inFlux, _ := d.upstreamInFlux(s)
	if request.Fingerprint == lastShown(s) && !inFlux && !o.behind(s, false) && !d.declined[s] && len(d.Unmet(s, request)) == 0 {
		s.ApplyRequest = request
	}
}

// advanceApply takes a request as far as it can go. The same checks run when the
// apply is queued and, on facts read anew, when its turn has come.
func (d *decision) advanceApply(s *store.Stack, o *order) {
	queued := s.Phase == store.ApplyQueued
	if s.ApplyRequest == nil || s.PlanDue || !s.HasPlan() || queued && !d.ready[s.Run] && !d.reviewed() {
		return
	}
	needed := d.locksOf(s)
	inFlux, interrupted := d.upstreamInFlux(s)
	switch unmet := d.Unmet(s, s.ApplyRequest); {
	case d.reviewed() && len(unmet) > 0:
		d.refuse(s, unmet)
	case d.freeze.Holds() && s.ApplyRequest.By != nil:
		// Whoever asked may not be there when the freeze ends.
		d.refuse(s, Frozen(d.freeze))
	case d.freeze.Holds():
		d.withdraw(s)
	case s.BlockerInterrupted:
		d.refuse(s, LockOf(s))
	case slices.ContainsFunc(needed, func(lock locks.Lock) bool { return lock.Interrupted }):
		d.refuse(s, StateInterrupted)
	case interrupted:
		d.refuse(s, UpstreamInterrupted)
	case !d.locks.MayApply(statesOf(s)) || inFlux || len(s.WaitsFor) > 0 || o.behind(s, s.ApplyRequest.Named) ||
		!queued && (d.stateInUse(s) || o.crowded(s) || d.awaitsHooks(runspec.Apply)):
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
		if d.hooksLet(runspec.Apply, s.ApplyRequest.User()) {
			d.queueApply(s)
		}
	case d.ready[s.Run]:
		d.startApply(s)
	}
}

// reviewed reports whether the requirements were read for this very decision.
func (d *decision) reviewed() bool { return d.fresh() && d.Facts.Review != nil }

// preparedFor reports whether a stack's generated files are newer than the request to apply it.
// Only running the hooks again shows what was changed upstream without Sluice.
func (d *decision) preparedFor(s *store.Stack) bool {
	if len(s.Upstream) == 0 {
		return true
	}
	d.prepareAfter(s.ApplyRequest.Since)
	return !awaitsPreparation(d.pull)
}

// outdated reports whether a plan has to be made again, and found equal, first.
func (d *decision) outdated(s *store.Stack, needed []locks.Lock) bool {
	overtaken := slices.ContainsFunc(needed, func(lock locks.Lock) bool { return s.Plan.Started.Before(lock.ChangedAt) })
	if s.Preview || s.Plan.Format < store.PlanFormat || d.upstreamChanged(s) || overtaken {
		return true
	}
	limit := s.Rules.MaxPlanAge
	if limit > 0 && s.Plan.Started.After(s.ApplyRequest.Since) {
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
	spec.StepVars = d.stepVars(runspec.Apply, s.ApplyRequest.User())
	s.QueueApply(d.addRun(spec, s.ApplyRequest.User()))
	d.pending.expect(s.Name)
}

// startApply records the apply, after which it may begin and its plan is spent.
func (d *decision) startApply(s *store.Stack) {
	s.Attempt = &store.Attempt{
		ApplyRequest: *s.ApplyRequest, WasApplied: s.WasApplied, AppliedCommit: s.AppliedCommit,
		AppliedStates: slices.Clone(s.AppliedStates), AppliedHead: d.pull.AppliedHead,
	}
	keepLocks(s)
	d.locks.BeginApply(statesOf(s), s.Run)
	d.changeRun(s.Run, func(run *store.Run) {
		run.Started = d.Now
		s.AppliedCommit = run.Spec.Source.Commit
		d.recordJobStarts(s, *run)
	})
	// Whatever comes of the apply, no plan that follows by itself runs the jobs again.
	s.Flags.Jobs = false
	d.announceOutputs(s)
	s.StartApply()
	s.Attempt.HasDependents = d.reported().hasDependents[s.Name]
	d.pull.AppliedHead = d.pull.Head
}

func (d *decision) applyEnded(s *store.Stack, run store.Run) {
	s.Failure = firstLine(run.Result.Error)
	d.auditEnd(s, run)
	jobs := d.recordJobEnds(run)
	attempt := s.Attempt
	s.Attempt = nil
	if attempt != nil && run.Result.Outdated {
		d.applyDeclined(s, run, *attempt)
		return
	}
	if attempt != nil && attempt.HasDependents {
		d.prepareAfter(d.Now)
	}
	if run.Spec.Flags.Jobs && run.Result.Outcome != runspec.Succeeded && !s.Flags.Jobs && slices.ContainsFunc(jobs, store.JobRun.Undone) {
		s.JobsIncomplete = true
	}
	switch run.Result.Outcome {
	case runspec.Interrupted:
		d.interrupt(s, run)
		return
	case runspec.Succeeded:
		d.applySucceeded(s, run, jobs)
	case runspec.Cancelled:
		s.FailApply()
		d.conclude(s, ApplyCancelled, ApplyStopped{Shutdown: !run.Stop, Jobs: jobs})
	default:
		s.FailApply()
		// Showing what is left lets the next apply comment carry on from here.
		s.FailedApply, s.PlanDue, s.OnRequest = s.Run, true, true
		d.conclude(s, ApplyFailed, ApplyError{Error: s.Failure, Jobs: jobs})
		d.countFailure(s)
	}
	d.dropRun(s.Plan.Run)
	d.locks.AddOrphans(run.Spec.State, run.Result.Orphans)
	d.endApply(s)
}

func (d *decision) applySucceeded(s *store.Stack, run store.Run, jobs []store.JobRun) {
	s.FinishApply()
	d.readState(s, run)
	d.clearUnapproved(s, s.Plan.Flags)
	if !run.Spec.Flags.Partial() {
		d.locks.ClearOrphans(run.Spec.State)
	}
	// What is destroyed next at the same address is another object.
	dropSpentWaivers(s, slices.DeleteFunc(slices.Clone(s.Plan.Findings), func(f stack.Finding) bool { return f.Set == stack.ProtectSet }))
	if !s.PlanDue {
		s.Flags = s.Plan.Flags.Full()
	}
	var reason Reason = JobsRan(jobs)
	if s.Plan.Flags.Partial() {
		s.PlanDue, reason = true, PartApplied
	} else if s.Plan.Flags.Destroy && !s.Removed {
		reason = DestroyedButDeclared
	}
	if len(stack.HooksOn(string(runspec.Apply), d.pull.Policy.Hooks.After)) > 0 {
		s.AfterHooks = store.HooksDue
	}
	if run.Result.FailedAfter != "" {
		d.failCheck(s, run.Spec.ID, run.Result.FailedAfter)
		reason = CheckError(s.FailedCheck.Error)
	}
	d.conclude(s, Applied, reason)
}

// applyDeclined follows an apply that changed nothing, as what its plan had read has changed.
// A fresh plan is applied if it is equal, but only once, so that this ends.
func (d *decision) applyDeclined(s *store.Stack, run store.Run, before store.Attempt) {
	s.WasApplied, s.AppliedCommit, s.AppliedStates = before.WasApplied, before.AppliedCommit, before.AppliedStates
	d.pull.AppliedHead = before.AppliedHead
	if !s.PlanDue {
		s.Flags = s.Plan.Flags
	}
	d.endApply(s)
	s.EndUnapplied()
	d.reset(s)
	d.prepareAfter(d.Now)
	s.PlanDue = !run.Stop
	if before.ApplyRequest.Outdated != "" || run.Stop {
		s.OnRequest = true
		d.conclude(s, NotApplied, PlanOutdated(run.Result.Error))
		return
	}
	before.ApplyRequest.Outdated = firstLine(run.Result.Error)
	s.ApplyRequest = &before.ApplyRequest
}

// failCheck leaves a stack applied, but in the way of its dependents, later waves and the merge.
func (d *decision) failCheck(s *store.Stack, run, failure string) {
	s.FailedCheck = &store.FailedCheck{Run: run, Error: firstLine(failure)}
	d.countFailure(s)
}

// endApply ends the stack's run on all the locks that it has begun on.
func (d *decision) endApply(s *store.Stack) {
	d.locks.EndApply(s.Run)
	d.locks.EndOutputs(s.Announced)
	s.Announced = nil
}

// withdraw takes back an apply that has not started. The plan and the request stay.
func (d *decision) withdraw(s *store.Stack) {
	if s.Phase == store.ApplyQueued {
		d.stopRun(s.Run)
		s.WithdrawApply()
	}
}

// refuse ends the request to apply a stack, if there is one, and says why.
func (d *decision) refuse(s *store.Stack, reason Reason) { d.endRequest(s, NotApplied, reason) }

func (d *decision) endRequest(s *store.Stack, result Result, reason Reason) {
	if s.ApplyRequest != nil {
		d.withdraw(s)
		s.ApplyRequest, d.declined[s] = nil, true
		d.conclude(s, result, reason)
	}
}
