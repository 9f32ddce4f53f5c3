package supervisor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/runspec"
)

// viaTerragrunt has Terragrunt issue the commands of a unit.
type viaTerragrunt struct {
	*run
	gate *gateway
}

// init is left to happen by itself. Asked for by name, it would not be among the commands for which units allow mocks.
func (*viaTerragrunt) init(context.Context) error { return nil }

// plan also serves an inspection, which ends after init.
func (t *viaTerragrunt) plan(ctx context.Context) (made madePlan, err error) {
	t.clock.enter("engine")
	// A step may have put another engine on PATH.
	afterSteps := t.exposed
	u, err := findUnit(ctx, t.gate, t.Spec)
	if err == nil && afterSteps {
		u.engine, err = t.gate.chooseEngine(ctx)
	}
	if err != nil {
		return made, err
	}
	defer func() { err = cmp.Or(err, environment.Replace(u.environ)) }()
	t.clock.enter("terragrunt")
	if t.Spec.Op == runspec.Plan {
		// If this fails, the plan's own error says more.
		if err := u.render(ctx); err == nil && u.isLeftOut() {
			return made, errExcluded
		}
	}
	// Hooks and prevent_destroy go by these.
	args := []string{"plan", terragrunt.Marker, "-input=false", "-out=" + t.dir.PlanFile()}
	if t.Spec.Flags.Destroy && t.Spec.Op == runspec.Plan {
		args = append(args, "-destroy")
	}
	var fetched fetchedSource
	_, err = u.drive(ctx, unitCommand{
		args: args,
		init: func(c call) (err error) {
			if fetched, err = t.gate.pins.readSource(u.rendered, c.dir.Dir()); err != nil {
				return err
			}
			return t.initialize(ctx, c)
		},
		main: t.afterInit(func(c call) (err error) {
			c.confirm = func(context.Context) error { return t.confirmState(c) }
			made, err = t.gate.plan(ctx, c)
			made.record.Unit = &unitRecord{Program: u.program, Dir: c.dir.Dir()}
			return err
		}),
	})
	switch {
	case errors.Is(err, errNotRun) && t.result.Excluded.Plan:
		return made, errExcluded
	case err != nil:
		return made, err
	}
	made.result.Mocked = u.mocked()
	made.result.Code = withCode(made.result.Code, fetched.code...)
	made.result.RunsCommands = made.result.RunsCommands || u.rendered == nil || u.rendered.HooksApply()
	made.record.Unit.Mocked = made.result.Mocked
	made.record.Basis.Dependencies = u.dependencies()
	err = t.gate.pins.pinSource(&made.record.Basis, fetched)
	return made, err
}

func (t *viaTerragrunt) initialize(ctx context.Context, c call) error {
	defer t.clock.enter("terragrunt")
	if err := removeEngineFiles(c.dir); err != nil {
		return err
	}
	return t.gate.init(ctx, c)
}

// afterInit refuses a command whose directory has not been through the gateway's init.
func (t *viaTerragrunt) afterInit(command func(call) error) func(call) error {
	return func(c call) error {
		if t.gate.state == nil {
			return failure.New("Terragrunt did not initialize the unit; no hook may do that in its place")
		}
		defer t.clock.enter("terragrunt")
		return command(c)
	}
}

func (t *viaTerragrunt) confirmState(c call) error {
	// An absent workspace has been given a stand-in for its backend.
	if t.gate.state.absent {
		return nil
	}
	if same, err := t.gate.states.isSameState(c.cli, c.dir, t.Spec, t.gate.state.stateRecord); err != nil || !same {
		return failure.Wrap(err, "the unit's hooks or variables change its state between init and plan; give the stack its workspace in sluice.yaml")
	}
	return nil
}

// apply goes through Terragrunt again, for its hooks and for fresh credentials.
func (t *viaTerragrunt) apply(ctx context.Context, record planRecord) error {
	t.clock.enter("terragrunt")
	u := newUnit(t.gate, record.Spec, record.Unit.Program)
	if err := u.render(ctx); err != nil {
		return failure.Wrap(err, "Terragrunt cannot render the unit in the apply's environment, so nothing was applied; correct that, and plan again")
	}
	// This comes before any hook. Only the apply itself is sure to read every dependency.
	changed, _ := planfile.CompareReadings(record.Basis.Dependencies, u.dependencies())
	if err := cmp.Or(u.checkNotExcluded(), upstreamError(changed, nil)); err != nil {
		return err
	}
	args := []string{"apply", terragrunt.Marker, "-input=false", t.planDir.PlanFile()}
	applied, err := u.drive(ctx, unitCommand{
		args: args,
		main: func(c call) error {
			switch {
			case c.dir.Dir() == record.Unit.Dir:
			case t.gate.unpacker.carried != nil && t.gate.unpacker.carried.DataDir != t.DataDir:
				return failure.New("Terragrunt chose another working directory than for the plan; give both phases the same source, %s", sameDataDir)
			default:
				return failure.New("Terragrunt chose another working directory than for the plan; give both phases the same source, and plan again")
			}
			if err := u.checkDependencies(record.Basis); err != nil {
				return err
			}
			err := errors.Join(
				engine.AddArguments("apply", slices.DeleteFunc(c.options, namesStateFile)...),
				record.Variables.Restore(),
				// Terragrunt may have copied a committed one back.
				os.RemoveAll(filepath.Join(c.dir.Dir(), rundir.ErroredState)))
			if err != nil {
				return failure.Wrap(err, "cannot prepare the apply")
			}
			defer t.clock.enter("terragrunt")
			return t.gate.apply(ctx, c, record)
		},
	})
	if !applied || err == nil {
		return err
	}
	hooks := "Terragrunt"
	if names := u.rendered.FailedHooks(err.Error()); len(names) > 0 {
		hooks = `Terragrunt's after_hook "` + strings.Join(names, `" or "`) + `"`
	}
	if ctx.Err() != nil {
		return &afterError{line: hooks + " was stopped: " + context.Cause(ctx).Error()}
	}
	return &afterError{line: hooks + " failed"}
}

func (t *viaTerragrunt) edit(ctx context.Context, extraArgs []string) error {
	u, err := findUnit(ctx, t.gate, t.Spec)
	if err != nil {
		return err
	}
	t.clock.enter("terragrunt")
	args := []string{"import", terragrunt.Marker, "-input=false"}
	if t.Spec.Op == runspec.StateRm {
		args = []string{"state", "rm", terragrunt.Marker}
	}
	edited, err := u.drive(ctx, unitCommand{
		args: append(args, job.EditOperands(t.Spec)...),
		init: func(c call) error { return t.initialize(ctx, c) },
		main: t.afterInit(func(c call) error { return t.gate.edit(ctx, c, extraArgs) }),
	})
	if edited && err != nil {
		t.log.Printf("%s", failure.Text(err))
		t.warn("The state was changed, but Terragrunt's hooks failed or were stopped afterwards; see the log.")
		err = nil
	}
	return cmp.Or(err, environment.Replace(u.environ))
}

// access needs Terragrunt for the credentials. Asked for an apply, it would run that command's hooks.
func (t *viaTerragrunt) access(ctx context.Context, record planRecord, use func(call) error) error {
	reached := false
	_, err := newUnit(t.gate, record.Spec, record.Unit.Program).drive(ctx, unitCommand{
		args: []string{"state", "pull", terragrunt.Marker},
		main: func(c call) error {
			if c.dir.Dir() != record.Unit.Dir {
				return errors.New("it chose another working directory than for the apply")
			}
			reached = true
			return cmp.Or(use(c), errInspected)
		},
	})
	switch {
	case errors.Is(err, errInspected):
		return nil
	case !reached:
		return failure.Wrap(err, "Terragrunt cannot prepare the unit; see the log and recover again, or %s", job.ByHand)
	}
	return err
}
