package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// planStage is a Plan or an Inspect of a stack that has a workflow.
type planStage struct {
	*run
	source checkout.Stack
	// asked is the spec before any step's arguments went into the run's.
	asked runspec.Spec
	// state is nil until Sluice has opened it.
	state *initialized
	// made is nil until the built-in plan has run. That of a unit is on record already.
	made    *madePlan
	printed planfile.Printed
	// unit is nil unless run steps plan a Terragrunt unit, and Sluice could render it.
	unit *unit
	// scripted has the plans that run steps have started through the launcher, by directory.
	scripted map[string]scriptedPlan
}

func (r *run) planWorkflow(ctx context.Context, source checkout.Stack) error {
	if err := checkWorkflow(r.Spec); err != nil {
		return err
	}
	r.clock.enter("engine")
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.installer(), r.Spec.Stack)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	r.learnUpstreamOutputs(ctx, cli, r.Spec)
	if err := r.beginSteps(cli, source, r.Spec.Stack); err != nil {
		return err
	}
	if r.Spec.Stack.Terragrunt {
		// A download goes to all runs, so it comes before a step can name a proxy for it. A step may yet put one on PATH.
		_, _ = terragrunt.Find(ctx, r.installer(), r.Spec.Stack.TerragruntVersion, source.Dir())
	}
	p := &planStage{run: r, source: source, asked: r.Spec}
	r.stage.onLine = p.printed.Add
	if r.Spec.Op == runspec.Plan && !hasStep(r.Spec.Stack.Workflow.Plan, stack.StepPlan) {
		p.scripted, r.stage.beforeEngine = map[string]scriptedPlan{}, p.notePlan
		if r.Spec.Stack.Terragrunt {
			r.stage.beforeRun = func() error { return p.renderUnit(ctx) }
		}
	}
	// A step may print a secret before a built-in one has read the variables. Any error comes up there.
	early, _ := variables.Prepare(source.Dir(), r.Spec.Stack, r.Spec.Flags, r.dir.VarFile())
	r.concealInputs(r.Spec.Stack, early)

	r.clock.enter("steps")
	err = r.runStage(ctx, r.Spec.Stack.Workflow.Plan, func(step stack.Step) error {
		defer r.clock.enter("steps")
		return p.builtIn(ctx, step)
	})
	if err == nil {
		err = p.finish(ctx, early)
	}
	if err == nil || errors.Is(err, errInspected) || errors.Is(err, errExcluded) {
		return nil
	}
	r.result.Plan = nil
	return errors.Join(err, os.RemoveAll(r.dir.PlanRecord()))
}

func (p *planStage) builtIn(ctx context.Context, step stack.Step) error {
	if step.Kind == stack.StepShow {
		dir := p.source.Dir()
		if p.made != nil {
			dir = p.made.record.engineDir(dir)
		}
		return p.showStep(ctx, dir)
	}
	extra, err := p.stepArguments(step, p.source)
	if err != nil {
		return err
	}
	p.Spec = withExtra(p.Spec, extra)
	if err := engine.AddArguments(string(step.Kind), extra.Options...); err != nil {
		return err
	}
	if step.Kind == stack.StepInit {
		return p.initStep(ctx, extra)
	}
	return p.planStep(ctx)
}

func (p *planStage) initStep(ctx context.Context, extra engine.Extra) error {
	if err := p.source.CheckFiles("backend config file", p.asked.Stack.BackendConfigFiles); err != nil {
		return err
	}
	// The providers are selected before init, and in a new directory only the lock file holds them back.
	if extra.Upgrade {
		if err := os.RemoveAll(filepath.Join(p.source.Dir(), ".terraform.lock.hcl")); err != nil {
			return err
		}
	}
	// Terragrunt initializes a unit as a part of its plan.
	if p.Spec.Stack.Terragrunt {
		return nil
	}
	// A later step may yet write a var file.
	def := p.Spec.Stack
	def.VarFiles = slices.DeleteFunc(slices.Clone(def.VarFiles), func(name string) bool {
		return slices.Contains(p.asked.Stack.VarFiles, name) && p.source.CheckFiles("var file", []string{name}) != nil
	})
	if _, err := p.shareVariables(def); err != nil {
		return err
	}
	state, err := p.initialize(ctx, p.stage.cli, p.source, backendConfig(def))
	return p.opened(ctx, state, err)
}

// opened ends an inspection, which needs no more than the state.
func (p *planStage) opened(ctx context.Context, state initialized, err error) error {
	if p.state = &state; err != nil || p.Spec.Op != runspec.Inspect {
		return err
	}
	return cmp.Or(p.inspect(ctx, p.stage.cli, state), errInspected)
}

func (p *planStage) shareVariables(def stack.Definition) (variables.Inputs, error) {
	inputs, err := p.prepareVariables(p.source.Dir(), def, p.Spec.Flags)
	p.concealInputs(def, inputs)
	if err != nil {
		return inputs, err
	}
	return inputs, p.stage.cli.ShareVarFiles(inputs.Files, inputs.Constants)
}

func (p *planStage) planStep(ctx context.Context) error {
	if err := p.source.CheckFiles("var file", slices.Concat(p.asked.Stack.VarFiles, p.asked.Flags.VarFiles)); err != nil {
		return err
	}
	if err := jobRules(p.Spec).Check(); err != nil && p.Spec.Op == runspec.Plan {
		return err
	}
	if p.Spec.Stack.Terragrunt {
		return p.planUnitStep(ctx)
	}
	inputs, err := p.shareVariables(p.Spec.Stack)
	if err != nil {
		return err
	}
	p.warnOfUnused(inputs)
	if err := p.confirmState(ctx); err != nil {
		return err
	}
	made, err := p.makePlan(ctx, p.stage.cli, p.source, inputs, *p.state)
	p.made = &made
	return err
}

// confirmState opens the state that run steps have initialized, or checks that they have left Sluice's.
func (p *planStage) confirmState(ctx context.Context) error {
	if p.state == nil {
		state, err := p.openState(ctx, p.stage.cli, p.source, backendConfig(p.Spec.Stack))
		state.plain = "the workflow has no built-in init"
		return p.opened(ctx, state, err)
	}
	// An absent workspace has a stand-in for its backend, and a local state is a copy.
	if p.state.absent || p.state.Local != nil && p.stage.cli.Selected() == p.state.Workspace {
		return nil
	}
	if same, err := p.isSameState(p.stage.cli, p.source, p.Spec, p.state.stateRecord); err != nil || !same {
		return failure.Wrap(err, "a step of the workflow %q changes the backend or the workspace after init; put it before init, and give the stack its workspace in its config", p.stage.workflow)
	}
	return nil
}

func (p *planStage) planUnitStep(ctx context.Context) error {
	// Terragrunt's environment takes the place of this process's.
	environ := os.Environ()
	if err := cmp.Or(p.planUnit(ctx, p.source), environment.Replace(environ)); err != nil {
		return err
	}
	if p.Spec.Op == runspec.Inspect {
		return errInspected
	}
	if p.result.Plan == nil {
		return errExcluded
	}
	record, err := disk.ReadJSON[planRecord](p.dir.PlanRecord())
	p.made = &madePlan{record: record, result: *p.result.Plan}
	return err
}

// finish puts the plan on record, with what the steps printed below its diff.
func (p *planStage) finish(ctx context.Context, early variables.Inputs) error {
	if p.made == nil {
		return p.finishScripted(ctx, early)
	}
	if checksum, err := disk.Checksum(p.dir.PlanFile()); err != nil || checksum != p.made.record.Checksum {
		return failure.New("a step of the workflow %q has changed $PLANFILE after the built-in plan; have it write another file", p.stage.workflow)
	}
	if p.made.record.State.Local != nil && p.needsOwnBackend() {
		return p.refuseLocalState()
	}
	p.made.result.RunsCommands = p.made.result.RunsCommands || hasCommands(p.Spec.Stack.Workflow.Apply)
	if p.Spec.Stack.Terragrunt {
		p.result.Plan.RunsCommands = p.made.result.RunsCommands
		p.result.Plan.Diff = joinTexts(p.result.Plan.Diff, p.stage.shown)
		return nil
	}
	p.made.result.Diff = joinTexts(p.made.result.Diff, p.stage.shown)
	return p.savePlan(ctx, *p.made)
}

func joinTexts(diff string, shown []string) string {
	return strings.Trim(strings.Join(append([]string{diff}, shown...), "\n\n"), "\n")
}

// engineDir is where the engine made the plan of the stack in dir.
func (record planRecord) engineDir(dir string) string {
	if record.Unit != nil {
		return record.Unit.Dir
	}
	return dir
}
