package decide

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
)

// advancePlan starts the plan that is due. A preview is due again once the
// pull request has the lock, since the holder may have changed the state.
func (d *decision) advancePlan(s *store.Stack, o *order) {
	d.dropCleanUp(s)
	// Nothing to destroy says nothing about the code, except within a teardown.
	if s.Phase == store.NoChanges && s.Flags.Destroy && !s.PlanDue && (s.Removed || len(o.nearest(s, upstreamOf, goingAway)) == 0) {
		s.Flags, s.PlanDue = s.Flags.Full(), true
	}
	if s.Rules.Lock == stack.LockOnPlan && (s.Phase == store.Planning || hasPlan(s)) {
		s.PlanDue = s.PlanDue || s.Preview && s.Blocker == nil
		s.Preview = s.Preview || s.Blocker != nil
	}
	if !s.PlanDue || inApply(s) {
		return
	}
	d.reset(s)
	// A plan for an apply is of use only once the upstream's outputs are final.
	if s.Intent != nil && len(s.WaitsFor) > 0 || d.stateInUse(s) || d.awaitsHooks(runspec.Plan) {
		return
	}
	if !d.fresh() || len(s.Upstream) > 0 && awaitsPreparation(d.pull) {
		d.wantsFacts = true
		return
	}
	if s.Exclusion = s.Excluded; s.Excluded.Plan && !s.Removed && (s.Excluded.Apply || !s.Named) {
		s.PlanDue, s.AsOf, s.Run = false, d.Now, ""
		d.leaveOut(s)
		return
	}
	if s.Error == "" && !d.hooksLet(runspec.Plan, s.AskedBy) {
		return
	}
	s.PlanDue, s.AsOf = false, d.Now
	if moved(d.pull, s) {
		s.Phase, s.Run, s.Engaged, s.Flags = store.NoChanges, "", false, stack.Flags{}
		d.refuse(s, "it has only moved")
		return
	}
	if s.Error != "" {
		s.Phase, s.Run, s.Failure = store.PlanFailed, "", firstLine(s.Error)
		d.refuse(s, "its plan failed")
		return
	}
	spec := d.planSpec(s)
	if s.Removed && !s.Flags.Destroy {
		spec.Op = runspec.Inspect
	}
	s.Phase, s.Run, s.Engaged = store.Planning, d.addRun(spec, s.AskedBy), true
	s.Preview = s.Rules.Lock == stack.LockOnPlan && s.Blocker != nil
	if d.planned = append(d.planned, s.Name); s.AskedBy == "" {
		d.unasked = append(d.unasked, s.Name)
	}
}

func (d *decision) planSpec(s *store.Stack) runspec.Spec {
	spec := runspec.Spec{
		Op:          runspec.Plan,
		Source:      runspec.Source{Repo: d.Pull.Repo.String(), Commit: d.sourceOf(s)},
		Stack:       s.Definition,
		TrustedName: s.TrustedName,
		Pool:        s.Guards.Pool,
		State:       s.State,
		Flags:       s.Flags,
		Protect:     s.Rules.Protect,
		Policies:    s.Rules.Policies,
		StepVars:    d.stepVars(runspec.Plan, s.AskedBy),
		Named:       s.Named,
		Prepared:    d.pull.Source.Prepared || len(d.pull.Policy.Hooks.Prepare) > 0,
		Jobs:        d.jobRecords(s.State),
		Doubted:     doubtedAddresses(d.tx.Lock(s.State).Orphans),
	}
	d.addNeighbours(&spec, s)
	return spec
}

// addNeighbours tells a run of the stacks that share its backend, and of those upstream.
func (d *decision) addNeighbours(spec *runspec.Spec, s *store.Stack) {
	report := d.Facts.Report
	for _, name := range s.DependsOn {
		if upstream := d.reported(name); upstream != nil {
			spec.Upstream = append(spec.Upstream, upstream.Definition)
		}
	}
	for i := range report.Stacks {
		if other := &report.Stacks[i]; other.Workspace != stack.DefaultWorkspace && (other.Dir == s.Dir || other.Backend == s.Backend) {
			spec.Claimed = append(spec.Claimed, other.Workspace)
		}
	}
}

// sourceOf gives a commit that has the stack's code.
func (d *decision) sourceOf(s *store.Stack) string {
	switch {
	case s.Vanished:
		return s.AppliedCommit
	case s.Removed:
		return d.pull.Source.Before
	}
	return d.pull.Source.Commit
}

func (d *decision) planEnded(s *store.Stack, run store.Run) {
	result := run.Result
	d.confirmState(s, result.State)
	if !slices.Equal(run.Spec.Jobs, d.jobRecords(s.State)) {
		// It went by the ledger of another state, or of an earlier time.
		s.Phase, s.PlanDue = store.Idle, true
		return
	}
	s.UnfinishedJob = slices.ContainsFunc(run.Spec.Jobs, func(job stack.JobRecord) bool { return job.Outcome != stack.JobDone && !job.Removed })
	switch result.Outcome {
	case runspec.Succeeded:
		s.LocalState, s.Resources = result.LocalState, result.Resources
		d.readState(s, run)
	case runspec.Cancelled:
		// Nobody here asked for that, so the machine is going down.
		s.Phase, s.PlanDue = store.Idle, true
		return
	default:
		s.Phase, s.Failure = store.PlanFailed, firstLine(result.Error)
		d.refuse(s, "its plan failed")
		return
	}

	flags := run.Spec.Flags
	if result.Plan != nil && !flags.Partial() {
		dropSpentWaivers(s, result.Plan.Findings)
	}
	s.Exclusion = s.Exclusion.Or(result.Excluded)
	switch {
	case s.Removed && flags.Destroy && s.Exclusion != stack.Exclusion{}, flags.Destroy && s.Exclusion.Destroy && !s.Exclusion.Apply:
		s.Phase, s.Failure = store.PlanFailed, "its Terragrunt config excludes it from being destroyed"
		d.refuse(s, "its plan failed")
	case !s.Removed && (s.Exclusion.Apply || s.Exclusion.Plan && result.Plan == nil):
		d.leaveOut(s)
	case result.Plan == nil && (s.Resources > 0 || s.LocalState && !s.Rules.LocalState):
		s.Phase = store.Orphaned
		d.refuse(s, "the stack is removed")
	case result.Plan != nil && result.Plan.Changes:
		d.keepPlan(s, run)
	case result.Plan != nil && len(result.Plan.Mocked) > 0:
		s.Phase, s.Failure = store.PlanFailed, "it was planned from mock outputs of "+strings.Join(result.Plan.Mocked, ", ")+", which has to be applied first"
		d.refuse(s, "its plan failed")
	case flags.Partial():
		// That says nothing about the rest of the stack.
		s.Phase, s.Flags, s.PlanDue = store.Idle, flags.Full(), true
		d.refuse(s, "that plan has no changes any more")
	default:
		if failed, found := d.tx.Run(s.FailedApply); found && failed.Result != nil && !s.OwesJobs {
			// Nothing is left, so what failed came after the changes, as in a script that applies and then tests.
			s.FailedCheck = &store.FailedCheck{Run: s.FailedApply, Error: firstLine(failed.Result.Error)}
		}
		d.clearUnapproved(s, flags)
		s.Phase, s.Engaged, s.FailedApply = store.NoChanges, false, ""
		d.endIntent(s, "Had nothing to apply for", "")
	}
}

// leaveOut ends the work on a unit that `terragrunt run --all` would pass over.
func (d *decision) leaveOut(s *store.Stack) {
	s.Phase, s.Engaged, s.FailedApply, s.Flags = store.LeftOut, false, "", stack.Flags{}
	d.refuse(s, leftOutHint(s))
}

func (d *decision) keepPlan(s *store.Stack, run store.Run) {
	s.Phase = store.Planned
	s.Plan = &store.Plan{
		Format:      store.PlanFormat,
		Run:         run.Spec.ID,
		Fingerprint: d.fingerprint(s, run),
		Flags:       run.Spec.Flags,
		Counts:      run.Result.Plan.Counts,
		Opaque:      run.Result.Plan.Opaque,
		Findings:    run.Result.Plan.Findings,
		Mocked:      run.Result.Plan.Mocked,
		OnlyCleanUp: run.Result.Plan.OnlyCleanUp && len(run.Result.Plan.Findings) == 0 && !run.Spec.Flags.Partial(),
		Started:     run.Started,
		Ended:       run.Ended,
	}
	noteCode(s, run)
	d.pull.Review.Current = false
	// Only a person can know whether such an object exists already.
	s.OnRequest = s.OnRequest || len(run.Result.Plan.CreatesDoubted) > 0 && s.Rules.ApplyOn == stack.OnApproval
	if s.Intent != nil && s.Intent.Fingerprint != s.Plan.Fingerprint {
		why := movedHint(movedSince(s, s.Intent.Fingerprint))
		if why == "" && s.Intent.Outdated != "" {
			why = comment.Format(" (%s)", sentence(s.Intent.Outdated))
		}
		d.refuse(s, comment.Format("a fresh plan differs from the one that was reviewed%s. Review it, then comment `apply`", why))
	}
	d.dropCleanUp(s)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}
