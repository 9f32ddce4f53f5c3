package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
)

// advancePlan starts the plan that is due. A preview is due again once the
// pull request has the lock, since the holder may have changed the state.
func (d *decision) advancePlan(s *store.Stack, o *order) {
	d.dropCleanUp(s)
	// Nothing to destroy says nothing about the code, except within a teardown.
	if s.Phase == store.NoChanges && s.Flags.Destroy && !s.PlanDue && (s.Removed || len(o.nearest(s, upstreamOf, (*store.Stack).GoingAway)) == 0) {
		s.Flags, s.PlanDue = s.Flags.Full(), true
	}
	if s.Rules.Lock == stack.LockOnPlan && (s.Phase == store.Planning || s.HasPlan()) {
		s.PlanDue = s.PlanDue || s.Preview && s.Blocker == nil
		s.Preview = s.Preview || s.Blocker != nil
	}
	if !s.PlanDue || s.InApply() {
		return
	}
	d.reset(s)
	// A plan for an apply is of use only once the upstream's outputs are final.
	if s.ApplyRequest != nil && len(s.WaitsFor) > 0 || d.stateInUse(s) || d.awaitsHooks(runspec.Plan) {
		return
	}
	if !d.fresh() || len(s.Upstream) > 0 && awaitsPreparation(d.pull) {
		d.wantsFacts = true
		return
	}
	s.Exclusion = s.Excluded
	if s.Excluded.Plan && !s.Removed && (s.Excluded.Apply || !s.Named) {
		s.PlanDue, s.AsOf, s.Run = false, d.Now, ""
		d.leaveOut(s)
		return
	}
	if s.Error == "" && !d.hooksLet(runspec.Plan, s.AskedBy) {
		return
	}
	s.PlanDue, s.AsOf = false, d.Now
	if d.moved(s) {
		s.FindNoChanges()
		s.Run, s.Flags = "", stack.Flags{}
		d.refuse(s, OnlyMoved)
		return
	}
	if s.Error != "" {
		d.failPlan(s, "", firstLine(s.Error))
		return
	}
	spec := d.planSpec(s)
	if s.Removed && !s.Flags.Destroy {
		spec.Op = runspec.Inspect
	}
	s.StartPlan(d.addRun(spec, s.AskedBy))
	s.Preview = s.Rules.Lock == stack.LockOnPlan && s.Blocker != nil
	d.planned = append(d.planned, s.Name)
	if s.AskedBy == "" {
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
		Doubted:     doubtedAddresses(d.locks.Lock(s.State).Orphans),
	}
	d.addNeighbours(&spec, s)
	return spec
}

// addNeighbours tells a run of the stacks that share its backend, and of those upstream.
func (d *decision) addNeighbours(spec *runspec.Spec, s *store.Stack) {
	index := d.reported()
	for _, name := range s.DependsOn {
		if upstream := index.byName[name]; upstream != nil {
			spec.Upstream = append(spec.Upstream, upstream.Definition)
		}
	}
	places := slices.Concat(index.byDir[s.Dir], index.byBackend[s.Backend])
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		spec.Claimed = append(spec.Claimed, d.Facts.Report.Stacks[place].Workspace)
	}
}

// sourceOf returns a commit that has the stack's code.
func (d *decision) sourceOf(s *store.Stack) string {
	switch {
	case s.RemovedAfterApply:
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
		s.RepeatPlan()
		return
	}
	s.UnfinishedJob = slices.ContainsFunc(run.Spec.Jobs, func(job stack.JobRecord) bool { return job.Outcome != stack.JobDone && !job.Removed })
	switch result.Outcome {
	case runspec.Succeeded:
		s.LocalState, s.Resources = result.LocalState, result.Resources
		d.readState(s, run)
	case runspec.Cancelled:
		// Nobody here asked for that, so the machine is going down.
		s.RepeatPlan()
		return
	default:
		d.failPlan(s, s.Run, firstLine(result.Error))
		return
	}

	flags := run.Spec.Flags
	if result.Plan != nil && !flags.Partial() {
		dropSpentWaivers(s, result.Plan.Findings)
	}
	s.Exclusion = s.Exclusion.Or(result.Excluded)
	switch {
	case s.Removed && flags.Destroy && s.Exclusion != stack.Exclusion{}, flags.Destroy && s.Exclusion.Destroy && !s.Exclusion.Apply:
		d.failPlan(s, s.Run, d.record(DestroyExcluded))
	case !s.Removed && (s.Exclusion.Apply || s.Exclusion.Plan && result.Plan == nil):
		d.leaveOut(s)
	case result.Plan == nil && (s.Resources > 0 || s.LocalState && !s.Rules.LocalState):
		s.Orphan()
		d.refuse(s, StackRemoved)
	case result.Plan != nil && result.Plan.Changes:
		d.keepPlan(s, run)
	case result.Plan != nil && len(result.Plan.Mocked) > 0:
		d.failPlan(s, s.Run, d.record(OnlyMocked(result.Plan.Mocked)))
	case flags.Partial():
		// That says nothing about the rest of the stack.
		s.RepeatPlan()
		s.Flags = flags.Full()
		d.refuse(s, PartIsEmpty)
	default:
		if failed, found := d.tx.Run(s.FailedApply); found && failed.Result != nil && !s.JobsIncomplete {
			// Nothing is left, so what failed came after the changes, as in a script that applies and then tests.
			s.FailedCheck = &store.FailedCheck{Run: s.FailedApply, Error: firstLine(failed.Result.Error)}
		}
		d.clearUnapproved(s, flags)
		s.FindNoChanges()
		s.FailedApply = ""
		d.endRequest(s, NothingToApply, nil)
	}
}

func (d *decision) failPlan(s *store.Stack, run, failure string) {
	s.FailPlan(run, failure)
	d.refuse(s, NewPlanFailed)
}

func (d *decision) leaveOut(s *store.Stack) {
	s.LeaveOut()
	d.refuse(s, ExclusionOf(s))
}

func (d *decision) keepPlan(s *store.Stack, run store.Run) {
	s.KeepPlan(store.Plan{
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
	})
	noteCode(s, run)
	d.pull.Review.Current = false
	// Only a person can know whether such an object exists already.
	s.OnRequest = s.OnRequest || len(run.Result.Plan.CreatesDoubted) > 0 && s.Rules.ApplyOn == stack.OnApproval
	if s.ApplyRequest != nil && s.ApplyRequest.Fingerprint != s.Plan.Fingerprint {
		d.refuse(s, PlanDiffers{Moved: movedSince(s, s.ApplyRequest.Fingerprint), Outdated: s.ApplyRequest.Outdated})
	}
	d.dropCleanUp(s)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// fingerprint is the same for two plans exactly when they count as equal.
func (d *decision) fingerprint(s *store.Stack, run store.Run) string {
	flags, plan := run.Spec.Flags, run.Result.Plan
	parts := []string{
		string(run.Spec.Stack.Engine), run.Result.EngineVersion, string(s.State),
		fmt.Sprintf("%q %q %q %q", flags.Words(), flags.Vars, d.jobsAfter(s, plan), plan.CreatesDoubted), plan.Digest, s.OwnChanges,
		fmt.Sprintf("%q", plan.Findings),
	}
	for _, code := range codeToRun(s, run) {
		parts = append(parts, code.Name, code.Digest)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:])
}

// codeToRun lists what a plan would run that its diff does not vouch for.
func codeToRun(s *store.Stack, run store.Run) []stack.Code {
	code := slices.Concat(run.Result.Plan.Code, s.Submodules)
	if run.Result.Plan.RunsCommands {
		// The base branch can change a command, or a script that it calls, and leave the diff as it is.
		code = append(code, stack.Code{Name: "files of " + s.Dir, Digest: s.Inputs})
	}
	return code
}

// noteCode remembers the code of a stack's new plan, and where that differs from the last one's.
func noteCode(s *store.Stack, run store.Run) {
	if s.CodeOf == s.Plan.Fingerprint {
		return
	}
	code := codeToRun(s, run)
	if s.CodeOf == lastShown(s) {
		// Otherwise nobody has seen what moved before.
		s.Moved = nil
	}
	for _, part := range code {
		if s.CodeOf != "" && !slices.Contains(s.Code, part) && !slices.Contains(s.Moved, part.Name) {
			s.Moved = append(s.Moved, part.Name)
		}
	}
	s.Code, s.CodeOf = code, s.Plan.Fingerprint
}

// movedSince names the code that has changed since a plan was shown.
func movedSince(s *store.Stack, fingerprint string) []string {
	if fingerprint == s.CodeOf {
		return nil
	}
	moved := slices.Clone(s.Moved)
	for _, shown := range slices.Backward(s.Shown) {
		if shown.Fingerprint == fingerprint {
			return moved
		}
		moved = append(moved, shown.Moved...)
	}
	return nil
}
