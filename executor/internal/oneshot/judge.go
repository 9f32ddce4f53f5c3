package oneshot

import (
	"fmt"

	"github.com/sluice/sluice/internal/stack"
)

// judge describes an ordinary plan that needs no other.
func (o *ordinary) judge(jobs []job, made Made) Verdict {
	var (
		v         Verdict
		addresses []string
	)
	for _, j := range jobs {
		addresses = append(addresses, j.address)
		if planned := o.classify(j); planned.Action != "" {
			v.Jobs = append(v.Jobs, planned)
		}
	}
	if o.OneShot.Variable != "" && made.Plan.Config != nil {
		// A job that is gated too has no instance now.
		addresses = append(addresses, declared(made.Plan.Config.RootModule, "")...)
	}
	if !o.Flags.Partial() {
		v.Unmatched = o.unmatched(addresses)
	}
	for _, pattern := range v.Unmatched {
		v.Warnings = append(v.Warnings, "The stack's "+matchesNothing(pattern, addresses)+".")
	}
	name := o.OneShot.Variable
	if given := made.Plan.Variables[name]; o.Variable() == "" && given != nil && (given.Value == true || given.Value == "true") {
		v.Warnings = append(v.Warnings, fmt.Sprintf(
			"%s is true, so ordinary plans create the jobs that it gates. To run them only with --jobs, name it in one_shot.variable.", name))
	}
	return v
}

// classify returns no action for an instance that is no job, or of which the plan knows nothing.
func (o *ordinary) classify(j job) stack.PlannedJob {
	planned := stack.PlannedJob{Address: j.address}
	switch {
	// It runs with the variable false, so it is not gated, whatever it once was.
	case j.runs() && (j.listed || j.record.Gated || j.unfinished()):
		planned.Action, planned.Cause = stack.JobRun, j.cause()
	case j.revivesKubernetesJob():
		planned.Action = stack.JobUnlisted
	case j.deleted() && j.record.Gated && j.record.Address == j.storedAs:
		// One that did not finish has been refused, and what is moved to a job's address is no job.
		planned.Action, planned.Gated = stack.JobCleanUp, true
	case j.deleted() && (j.listed || j.recorded()):
		planned.Action = stack.JobDestroy
	case j.held && j.remains():
		planned.Action = stack.JobHold
	case j.listed && j.remains() && (j.change != nil || len(o.Flags.Targets) == 0):
		planned.Action = stack.JobKeep
	}
	return planned
}

func (j job) cause() stack.JobCause {
	switch {
	case j.wanted:
		return stack.JobAsked
	case j.refreshed || j.gone || j.recorded():
		return stack.JobChanged
	}
	return stack.JobIsNew
}
