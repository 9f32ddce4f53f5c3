package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/stack"
)

// applyWorkflow runs the apply stage of the workflow that made the plan.
func (r *run) applyWorkflow(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord) error {
	w := record.Spec.Stack.Workflow
	if err := r.beginSteps(cli, source, record.Spec.Stack); err != nil {
		return err
	}
	// Steps may want to show the plan.
	if len(record.Relay.Packages) > 0 && len(stepsBefore(w.Apply, stack.StepApply)) > 0 {
		if err := r.relayForSteps(ctx, record.Relay); err != nil {
			return err
		}
	}
	applied := false
	builtIn := func(step stack.Step) (err error) {
		switch step.Kind {
		case stack.StepShow:
			return r.showStep(ctx, record.engineDir(source.Dir()))
		case stack.StepApply:
			defer r.clock.enter("steps")
			err = r.applyStep(ctx, step, source, record)
			applied = err == nil
			return err
		default:
			// Another init could bring other modules or providers than were planned with.
			r.log.Printf("skipping init, since the apply runs in the plan's directory")
			return nil
		}
	}
	r.clock.enter("steps")
	if appliesByScript(w) {
		return r.applyByScript(ctx, source, record, builtIn)
	}
	switch err := r.runStage(ctx, w.Apply, builtIn); {
	case err == nil && !applied:
		return errors.New("the workflow's apply stage has no step that applies, so nothing was changed; add one, or unlock the stack")
	case err != nil && applied:
		return failedAfter(err)
	default:
		return err
	}
}

func (r *run) applyStep(ctx context.Context, step stack.Step, source checkout.Stack, record planRecord) error {
	extra, err := r.stepArguments(step, source)
	if err != nil {
		return err
	}
	if extra.LockTimeout != nil {
		r.LockTimeout = *extra.LockTimeout
	}
	record.Spec.Flags.Parallelism = cmp.Or(extra.Flags.Parallelism, record.Spec.Flags.Parallelism)
	dir := record.engineDir(source.Dir())
	// They count for ephemeral variables; the plan holds all others.
	def := stack.Definition{Engine: record.Binary.Engine, Vars: extra.Flags.Vars}
	for _, file := range extra.Flags.VarFiles {
		def.VarFiles = append(def.VarFiles, filepath.Join(source.Dir(), file))
	}
	given, err := variables.Prepare(dir, def, stack.Flags{}, filepath.Join(r.planDir.Work(), "apply.tfvars.json"))
	r.concealInputs(def, given)
	record.Variables.Files = slices.Concat(record.Variables.Files, given.Files)
	if err := cmp.Or(err, engine.AddArguments("apply", extra.Options...), r.dropRelay()); err != nil {
		return err
	}

	environ := os.Environ()
	if record.Unit != nil {
		err = r.applyUnit(ctx, r.stage.cli, source, record)
	} else {
		err = r.applyIn(ctx, r.stage.cli, source, record)
	}
	if steps := record.Spec.Stack.Workflow.Apply; err == nil && steps[len(steps)-1].Kind != stack.StepApply {
		// Later steps get neither the apply's observers nor its environment.
		r.stage.staleRelay = true
		if err := errors.Join(environment.Replace(environ), r.restageLocal(ctx, record)); err != nil {
			r.log.Printf("the steps that follow may see the state from before the apply: %v", err)
		}
	}
	return err
}

// restageLocal brings the directory's copy of a kept state up to date.
func (r *run) restageLocal(ctx context.Context, record planRecord) error {
	if record.State.Local == nil {
		return nil
	}
	text, err := r.readKept(ctx, record.Spec.Source.Repo, record.Spec.Stack)
	if err != nil || len(text) == 0 {
		return err
	}
	return disk.PutFile(record.State.localPath(), text)
}

// repeatApplyVariables gives a recovery the variables that the built-in apply had from its workflow.
func (r *run) repeatApplyVariables(ctx context.Context, cli *engine.CLI, source checkout.Stack, def stack.Definition) error {
	if def.Workflow == nil {
		return nil
	}
	steps := slices.DeleteFunc(slices.Clone(stepsBefore(def.Workflow.Apply, stack.StepApply)), func(s stack.Step) bool {
		return s.Kind != stack.StepEnv && s.Kind != stack.StepMultiEnv
	})
	if err := r.beginSteps(cli, source, def); err != nil {
		return err
	}
	return r.runStage(ctx, steps, nil)
}
