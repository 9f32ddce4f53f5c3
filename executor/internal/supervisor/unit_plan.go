package supervisor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// errInspected ends Terragrunt after init, which is all that an inspection needs of it.
var errInspected = errors.New("the inspection is complete")

// errExcluded ends the plan of a unit that is left out, which is no failure.
var errExcluded = errors.New("the unit is excluded")

// planUnit carries out a Plan or an Inspect of a Terragrunt unit.
//
// Both ask Terragrunt for a plan, and init is left to happen by itself. Asked for
// by name, it would not be among the commands for which units allow mocks.
func (r *run) planUnit(ctx context.Context, source checkout.Stack) error {
	r.clock.enter("engine")
	program, err := terragrunt.Find(ctx, r.installer(), r.Spec.Stack.TerragruntVersion, source.Dir())
	if err != nil {
		return err
	}
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.installer(), r.Spec.Stack)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	r.clock.enter("terragrunt")
	u := r.newUnit(r.Spec, source, program, cli)

	if r.Spec.Op == runspec.Plan {
		// If this fails, the plan's own error says more.
		if err := u.render(ctx); err == nil && u.isLeftOut() {
			return nil
		}
	}
	// Hooks and prevent_destroy go by these.
	args := []string{"plan", terragrunt.Marker, "-input=false", "-out=" + r.dir.PlanFile()}
	if r.Spec.Flags.Destroy && r.Spec.Op == runspec.Plan {
		args = append(args, "-destroy")
	}
	var (
		state   *initialized
		made    madePlan
		fetched fetchedSource
	)
	_, err = u.drive(ctx, steps{
		args: args,
		init: func(h handover) (err error) {
			defer r.clock.enter("terragrunt")
			if fetched, err = r.readSource(u.rendered, h.dir.Dir()); err != nil {
				return err
			}
			state, err = u.initializeUnit(ctx, h)
			return err
		},
		main: func(h handover) (err error) {
			if state == nil {
				return failure.New("Terragrunt did not initialize the unit; no hook may do that in its place")
			}
			defer r.clock.enter("terragrunt")
			made, err = u.makeUnitPlan(ctx, h, h.call.Added(args), *state)
			return err
		},
	})
	if errors.Is(err, errInspected) || errors.Is(err, errNotRun) && r.result.Excluded.Plan {
		return nil
	}
	if err != nil {
		return err
	}
	made.result.Mocked = u.mocked()
	made.result.Code = withCode(made.result.Code, fetched.code...)
	made.result.RunsCommands = made.result.RunsCommands || u.rendered == nil || u.rendered.HooksApply()
	made.record.Unit.Mocked, made.record.Basis.Dependencies = made.result.Mocked, u.dependencies()
	if err := r.pinSource(&made.record.Basis, fetched); err != nil {
		return err
	}
	return r.savePlan(ctx, made)
}

// isLeftOut reports whether the rendered unit gets no plan. Someone who names it
// gets one that could be applied, as from Terragrunt in the unit's own directory.
func (u *unit) isLeftOut() bool {
	excluded := u.result.Excluded
	if !excluded.Plan || u.Spec.Named && !excludesApply(excluded, u.Spec.Flags) {
		return false
	}
	u.log.Printf("the unit's exclude or skip leaves it out of the plan")
	return true
}

func (u *unit) initializeUnit(ctx context.Context, h handover) (*initialized, error) {
	var (
		config  engine.BackendConfig
		options []string
	)
	for _, option := range h.call.Added([]string{"-migrate-state", "-force-copy"}) {
		given, isConfig := strings.CutPrefix(option, "-backend-config=")
		switch name, value, isSetting := strings.Cut(given, "="); {
		case !isConfig:
			options = append(options, option)
		case isSetting:
			config.Settings = append(config.Settings, stack.Setting{Name: name, Value: value})
		default:
			config.Files = append(config.Files, given)
		}
	}
	config.Files = append(config.Files, u.rebase(h, u.Spec.Stack.BackendConfigFiles)...)
	config.Settings = append(config.Settings, u.Spec.Stack.BackendConfig...)
	u.concealSettings(config.Settings)

	if err := removeEngineFiles(h.dir); err != nil {
		return nil, err
	}
	if _, err := u.passVariables(h, options); err != nil {
		return nil, err
	}
	state, err := u.initialize(ctx, h.cli, h.dir, config)
	if err == nil && u.Spec.Op == runspec.Inspect {
		if err = u.inspect(ctx, h.cli, state); err == nil {
			err = errInspected
		}
	}
	return &state, err
}

func (u *unit) makeUnitPlan(ctx context.Context, h handover, options []string, state initialized) (madePlan, error) {
	inputs, err := u.passVariables(h, options)
	if err != nil {
		return madePlan{}, err
	}
	u.warnOfUnused(inputs)
	// An absent workspace has been given a stand-in for its backend.
	if !state.absent {
		if same, err := u.isSameState(h.cli, h.dir, u.Spec, state.stateRecord); err != nil || !same {
			return madePlan{}, failure.Wrap(err, "the unit's hooks or variables change its state between init and plan; give the stack its workspace in sluice.yaml")
		}
	}
	made, err := u.makePlan(ctx, h.cli, h.dir, inputs, state)
	made.record.Unit = &unitRecord{Program: u.program, Dir: h.dir.Dir()}
	return made, err
}

// passVariables readies the engine for Terragrunt's options and the stack's own variables.
func (u *unit) passVariables(h handover, options []string) (variables.Inputs, error) {
	def, flags := u.Spec.Stack, u.Spec.Flags
	def.VarFiles, flags.VarFiles = u.rebase(h, def.VarFiles), u.rebase(h, flags.VarFiles)
	inputs, err := u.prepareVariables(h.dir.Dir(), def, flags)
	inputs.NoteOptions(h.dir.Dir(), def.Engine, options)
	u.concealInputs(def, inputs)
	if err != nil {
		return inputs, err
	}
	// The kept state is the only one, whatever file the unit would name.
	options = slices.DeleteFunc(options, namesStateFile)
	return inputs, errors.Join(engine.AddArguments(h.call.Command(), options...), h.cli.ShareVarFiles(inputs.Files, inputs.Constants))
}

func namesStateFile(option string) bool {
	name, _, _ := strings.Cut(option, "=")
	return name == "-state" || name == "-state-out" || name == "-backup"
}

// mocked names the dependencies whose mocks may have gone into the plan.
func (u *unit) mocked() []string {
	if u.rendered == nil {
		u.warn("Terragrunt could not render the unit, so Sluice must assume that the plan has mock outputs in it.")
		return []string{"(unknown)"}
	}
	read := map[string]terragrunt.Outputs{}
	for dir, text := range u.printed {
		read[dir], _ = parseOutputs(text)
	}
	return u.rendered.Mocked(u.source.Dir(), read)
}
