// Package oneshot has the rules by which a plan runs, holds and removes one-shot
// jobs. It reads plans and says which to make next; it runs nothing itself.
package oneshot

import (
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/internal/stack"
)

// Request is what a plan was asked to do, and what is known of its jobs.
type Request struct {
	OneShot stack.OneShot
	Flags   stack.Flags
	// Records has the last run of each job.
	Records []stack.JobRecord
}

// Check refuses flags that cannot go with the stack's jobs.
func (r Request) Check() error {
	switch name := r.Variable(); {
	case r.Flags.Jobs && r.OneShot.Empty():
		return failure.New("the stack has no one-shot jobs for --jobs to run; declare a variable %q that gates them, or set one_shot in sluice.yaml", stack.DefaultJobsVariable)
	case r.Flags.Jobs && (r.Flags.Destroy || r.Flags.RefreshOnly):
		return failure.New("--jobs runs jobs, which a plan with --destroy or -refresh-only cannot do; leave one of them out")
	case name != "" && slices.ContainsFunc(r.Flags.Vars, func(s stack.Setting) bool { return s.Name == name }):
		return failure.New("-var cannot set %q, which gates the stack's one-shot jobs; run them with `plan --jobs`", name)
	}
	return nil
}

// Variable is the one that Sluice sets, if any. One that no config names is left
// alone until --jobs is used, so that a stack which merely has the name keeps its resources.
func (r Request) Variable() string {
	if r.OneShot.Implied && !r.Flags.Jobs && !slices.ContainsFunc(r.Records, func(job stack.JobRecord) bool { return job.Gated }) {
		return ""
	}
	return r.OneShot.Variable
}

// Step is a plan to make.
type Step struct {
	// Why is for the log, and may be empty for the first plan.
	Why string
	// Probe is set for a plan that is only compared with another.
	Probe bool
	// Enabled is the variable's value.
	Enabled bool
	// Replace adds to the flags' own.
	Replace []string
	// Hold are the stored addresses to keep in the state if they have vanished.
	Hold []string
}

// Made is what came of a Step.
type Made struct {
	Plan *tfjson.Plan
	// Held are the stored addresses that had vanished and were held.
	Held []string
	// Twins maps those that were not held to the instance that has the same values.
	Twins map[string]string
}

// Engine is how plans are made.
type Engine struct {
	// Plan makes a plan, which replaces the last.
	Plan func(Step) (Made, error)
	// State reads the state.
	State func() ([]Stored, error)
	// Relayed is set if any provider is, and WhyNoRelay if some are not.
	Relayed    bool
	WhyNoRelay string
}

// Verdict is what the last plan, which is never a probe, does with jobs.
type Verdict struct {
	// Jobs are sorted by address.
	Jobs      []stack.PlannedJob
	Unmatched []string
	Warnings  []string
}

// With returns the addresses of the jobs that have an action.
func (v Verdict) With(wanted stack.JobAction) []string {
	var addresses []string
	for _, job := range v.Jobs {
		if job.Action == wanted {
			addresses = append(addresses, job.Address)
		}
	}
	return addresses
}

// Plan makes as many plans as the rules need, and one if the stack has no jobs.
func (r Request) Plan(e Engine) (Verdict, error) {
	plan := e.Plan
	e.Plan = func(step Step) (Made, error) {
		made, err := plan(step)
		if err != nil {
			return made, err
		}
		return made, r.checkActions(made.Plan)
	}
	switch {
	case r.Flags.Jobs:
		return r.planRuns(e)
	case r.Flags.Destroy:
		return r.planDestroy(e)
	}
	return r.planOrdinary(e)
}

// checkActions refuses to guess whether an action runs a job.
func (r Request) checkActions(plan *tfjson.Plan) error {
	for _, resource := range plan.ResourceChanges {
		if !planfile.OnObject(resource) || planfile.KnownActions(planfile.ActionsOf(resource)) {
			continue
		}
		if _, recorded := r.record(instance{address: resource.Address, storedAs: resource.PreviousAddress}); recorded || r.Flags.Jobs || r.OneShot.Lists(resource.Address) {
			return failure.New("the plan has the unknown action %q for the job %s, which might run it; pin an older engine with the stack's version, or upgrade Sluice",
				planfile.ActionsOf(resource), short(resource.Address))
		}
	}
	return nil
}

// planDestroy also names the jobs of which only a record is left, so that an apply drops that.
func (r Request) planDestroy(e Engine) (Verdict, error) {
	made, err := e.Plan(Step{})
	if err != nil {
		return Verdict{}, err
	}
	var v Verdict
	seen := map[string]bool{}
	for _, i := range instancesOf(made.Plan) {
		seen[i.address] = i.refreshed
		if record, recorded := r.record(i); i.deleted() && (recorded || r.OneShot.Lists(i.address)) {
			v.Jobs = append(v.Jobs, stack.PlannedJob{Address: i.address, Gated: record.Gated, Action: stack.JobDestroy})
		}
	}
	for _, record := range r.Records {
		if !seen[record.Address] && !record.Removed && r.targeted(record.Address) {
			v.Jobs = append(v.Jobs, stack.PlannedJob{Address: record.Address, Gated: record.Gated, Action: stack.JobDestroy})
		}
	}
	slices.SortFunc(v.Jobs, func(a, b stack.PlannedJob) int { return strings.Compare(a.Address, b.Address) })
	return v, nil
}

// record follows an instance through a move.
func (r Request) record(i instance) (stack.JobRecord, bool) {
	for _, address := range []string{i.storedAs, i.address} {
		if n := slices.IndexFunc(r.Records, func(job stack.JobRecord) bool { return job.Address == address && !job.Removed }); n >= 0 {
			return r.Records[n], true
		}
	}
	return stack.JobRecord{}, false
}

func (r Request) targeted(address string) bool {
	return len(r.Flags.Targets) == 0 || stack.OneShot{Resources: r.Flags.Targets}.Lists(address)
}

// unmatched returns the patterns that cover none of the addresses.
func (r Request) unmatched(addresses []string) []string {
	var patterns []string
	for _, pattern := range r.OneShot.Resources {
		if !slices.ContainsFunc(addresses, func(address string) bool { return stack.MatchesAddress(pattern, address) }) {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// revivesKubernetesJob is true for a likely job that nothing marks as one.
func (i instance) revivesKubernetesJob() bool {
	return i.vanished() && i.runs() && strings.HasPrefix(i.resourceType, "kubernetes_job")
}
