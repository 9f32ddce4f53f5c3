package supervisor

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/jobwatch"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/internal/stack"
)

// jobsApply is the apply of a plan, seen from its one-shot jobs.
type jobsApply struct {
	*run
	cli    *engine.CLI
	record planRecord
	watch  *jobwatch.Watch

	mu sync.Mutex
	// doubted is set once a job could not be checked.
	doubted bool
}

// applyWithJobs applies the plan, and puts what came of its jobs in the result however it ends.
func (r *run) applyWithJobs(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord, options engine.ApplyOptions) error {
	a := &jobsApply{run: r, cli: cli, record: record, watch: jobwatch.New(record.Jobs)}
	varFiles, err := a.prepareChecks(ctx)
	if err != nil {
		return failure.Wrap(err, "cannot prepare to check the plan's jobs, so nothing was applied")
	}
	options.OnEvent = a.watch.Note
	err = r.applyPlan(ctx, cli, source, record, options)
	_, unsaved := errors.AsType[*unsavedError](err)

	switch unchecked := a.watch.Unchecked(); {
	case len(unchecked) == 0:
	case !cli.CanRefreshOnly():
		a.doubt("the jobs", errors.New("it takes Terraform 0.15.4 or later"))
	case unsaved:
		a.doubt("the jobs", errors.New("the state may lack them"))
	default:
		vanished, err := cli.Vanished(ctx, unchecked, options.StateFile, varFiles)
		a.watch.NoteVanished(vanished...)
		if err != nil {
			a.doubt("the jobs", err)
		}
	}
	a.report(err == nil)

	if vanished := a.watch.Vanished(); len(vanished) > 0 && !unsaved {
		return failure.Wrap(err, "%s vanished before its end was seen, so its outcome is unknown; check what it did, and plan with --jobs to run it again. "+
			"A job that removes itself needs a time-to-live of a minute or more", strings.Join(vanished, ", "))
	}
	return err
}

// prepareChecks has the relay check the jobs that it can, and returns the variables with which to refresh the others.
func (a *jobsApply) prepareChecks(ctx context.Context) (varFiles []string, err error) {
	inputs := a.record.Variables
	// Terragrunt gives an apply of a saved plan none of its -var options.
	lacksVariables := a.record.Unit != nil && !inputs.Ephemeral
	if !a.watch.Runs() || a.relay == nil && !lacksVariables {
		return inputs.Files, nil
	}
	plan, err := a.cli.ShowSaved(ctx, a.planDir.PlanFile(), inputs.Files)
	if err != nil {
		return nil, err
	}
	if lacksVariables {
		file := filepath.Join(a.planDir.Work(), "planned.tfvars.json")
		return []string{file}, writeVariables(file, plan)
	}
	relayed := func(provider string) bool {
		return slices.ContainsFunc(a.record.Relay.Packages, func(p providers.Package) bool { return p.Address == provider })
	}
	a.relay.Observe(a.watch.Checker(plan.ResourceChanges, relayed, a.doubt))
	return inputs.Files, nil
}

func writeVariables(file string, plan *tfjson.Plan) error {
	values := map[string]any{}
	for name, variable := range plan.Variables {
		values[name] = variable.Value
	}
	return disk.WriteJSON(file, values)
}

// doubt can be called from the relay's goroutines.
func (a *jobsApply) doubt(what string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doubted = true
	cause, _, _ := strings.Cut(err.Error(), "\n")
	a.log.Printf("cannot check %s after the create: %s", what, cause)
}

// report fills the result. whole says that all of the plan was applied.
func (a *jobsApply) report(whole bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.doubted {
		a.warn("Sluice could not check that the jobs still existed when they ended, and takes the provider's word for their success; see the log.")
	}
	a.result.Jobs = a.watch.Records()
	for _, job := range a.result.Jobs {
		if whole && job.Outcome == stack.JobFailed {
			a.warn("A provisioner of %s failed, so the job is not on record as done, although on_failure let the apply go on.", job.Address)
		}
	}
	removed := a.watch.Removed(whole)
	if planned := a.record.Spec; whole && planned.Flags.Destroy && len(planned.Flags.Targets) == 0 {
		for _, job := range planned.Jobs {
			removed = append(removed, job.Address)
		}
	}
	a.result.RemovedJobs = slices.Compact(slices.Sorted(slices.Values(removed)))
}
