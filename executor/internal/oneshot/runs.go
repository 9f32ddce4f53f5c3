package oneshot

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/stack"
)

// planRuns makes the plan of --jobs.
func (r Request) planRuns(e Engine) (Verdict, error) {
	step, isGated, err := r.firstRunStep(e)
	if err != nil {
		return Verdict{}, err
	}
	for {
		made, err := e.Plan(step)
		if err != nil {
			return Verdict{}, err
		}
		instances := instancesOf(made.Plan)
		var idle []string
		for _, i := range instances {
			isJob := isGated(i) || r.OneShot.Lists(i.address)
			if isJob && i.change != nil && i.remains() && !i.runs() && r.targeted(i.address) {
				idle = append(idle, i.address)
			}
		}
		if len(idle) == 0 {
			return r.judgeRuns(instances, isGated)
		}
		if slices.Contains(step.Replace, idle[0]) {
			return Verdict{}, failure.New("the engine does not replace the job %s when asked to; remove it with %s, and run `plan --jobs` again", short(idle[0]), dropCommand(idle[0]))
		}
		step.Why, step.Replace = again("%s is a job too, and must be replaced to run", idle), append(step.Replace, idle...)
	}
}

// firstRunStep foresees which jobs are in the state, so that one plan can replace them.
func (r Request) firstRunStep(e Engine) (step Step, isGated func(instance) bool, err error) {
	step.Enabled = true
	name := r.Variable()
	if name == "" {
		stored, err := e.State()
		for _, s := range stored {
			if r.listsStored(s) && r.targeted(s.Address) {
				step.Replace = append(step.Replace, s.Address)
			}
		}
		return step, func(instance) bool { return false }, err
	}
	off, err := e.Plan(Step{Probe: true, Why: fmt.Sprintf("planning with %s = false, unseen, to learn which resources are jobs", name)})
	if err != nil {
		return step, nil, err
	}
	ungated := map[string]bool{}
	for _, i := range instancesOf(off.Plan) {
		ungated[i.address] = i.remains()
		// What this plan deletes is either gated or gone from the code, where -replace does nothing.
		if i.refreshed && r.targeted(i.address) && (i.deleted() || r.OneShot.Lists(i.address)) {
			step.Replace = append(step.Replace, i.address)
		}
	}
	step.Why = fmt.Sprintf("planning with %s = true", name)
	return step, func(i instance) bool { return i.remains() && !ungated[i.address] }, nil
}

func (r Request) judgeRuns(instances []instance, isGated func(instance) bool) (Verdict, error) {
	addresses := remaining(instances)
	if patterns := r.unmatched(addresses); len(patterns) > 0 && len(r.Flags.Targets) == 0 {
		return Verdict{}, failure.New("%s", matchesNothing(patterns[0], addresses))
	}
	var v Verdict
	for _, i := range instances {
		record, recorded := r.record(i)
		job, listed := stack.PlannedJob{Address: i.address, Gated: isGated(i)}, r.OneShot.Lists(i.address)
		switch {
		case i.runs() && listed && (recorded || i.vanished()) && !r.targeted(i.address):
			return Verdict{}, failure.New("the job %s would run again too, as a target depends on it; target it as well, or leave -target out", short(i.address))
		case i.runs() && (job.Gated || listed || recorded && (record.Gated || record.Outcome != stack.JobDone)):
			job.Action, job.Cause = stack.JobRun, stack.JobAsked
		case i.deleted() && (listed || recorded):
			job.Action, job.Gated = stack.JobDestroy, record.Gated
		case i.revivesKubernetesJob():
			job.Action = stack.JobUnlisted
		case listed && i.change != nil && i.remains():
			job.Action = stack.JobKeep
		default:
			continue
		}
		v.Jobs = append(v.Jobs, job)
	}
	switch {
	case len(v.With(stack.JobRun)) > 0:
		return v, nil
	case len(r.Flags.Targets) > 0:
		return Verdict{}, failure.New("no job would run, as -target covers none; target a job, or leave -target out")
	}
	return Verdict{}, failure.New("no job would run, as no resource exists only while %[1]s is true; gate each job with `count = var.%[1]s ? 1 : 0`", r.Variable())
}
