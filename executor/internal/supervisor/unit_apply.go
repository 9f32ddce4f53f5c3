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
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// applyUnit goes through Terragrunt again, for its hooks and for fresh credentials.
func (r *run) applyUnit(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord) error {
	r.clock.enter("terragrunt")
	u := r.newUnit(record.Spec, source, record.Unit.Program, cli)
	if err := u.render(ctx); err != nil {
		return failure.Wrap(err, "Terragrunt cannot render the unit in the apply's environment, so nothing was applied; correct that, and plan again")
	}
	// This comes before any hook. Only the apply itself is sure to read every dependency.
	changed, _ := planfile.CompareReadings(record.Basis.Dependencies, u.dependencies())
	if err := cmp.Or(u.checkNotExcluded(), upstreamError(changed, nil)); err != nil {
		return err
	}
	args := []string{"apply", terragrunt.Marker, "-input=false", r.planDir.PlanFile()}
	applied, err := u.drive(ctx, steps{
		args: args,
		// Another init could bring other modules or providers than were planned with.
		init: func(handover) error { return nil },
		main: func(h handover) error {
			switch {
			case h.dir.Dir() == record.Unit.Dir:
			case r.carried != nil && r.carried.DataDir != r.DataDir:
				return failure.New("Terragrunt chose another working directory than for the plan; give both phases the same source, %s", sameDataDir)
			default:
				return failure.New("Terragrunt chose another working directory than for the plan; give both phases the same source, and plan again")
			}
			if err := u.checkDependencies(record.Basis); err != nil {
				return err
			}
			err := errors.Join(
				engine.AddArguments("apply", slices.DeleteFunc(h.call.Added(args), namesStateFile)...),
				record.Variables.Restore(),
				// Terragrunt may have copied a committed one back.
				os.RemoveAll(filepath.Join(h.dir.Dir(), rundir.ErroredState)))
			if err != nil {
				return failure.Wrap(err, "cannot prepare the apply")
			}
			defer r.clock.enter("terragrunt")
			return r.applyIn(ctx, h.cli, h.dir, record)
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

func excludesApply(excluded stack.Exclusion, flags stack.Flags) bool {
	if flags.Destroy {
		return excluded.Destroy
	}
	return excluded.Apply
}

// checkNotExcluded follows render.
func (u *unit) checkNotExcluded() error {
	if !excludesApply(u.result.Excluded, u.planned.Flags) {
		return nil
	}
	action := "apply"
	if u.planned.Flags.Destroy {
		action = "destroy"
	}
	return failure.New("the unit's exclude or skip leaves it out of %s, so nothing was applied; change that in its config, and plan again", action)
}

func (u *unit) checkDependencies(planned basis) error {
	return upstreamError(planfile.CompareReadings(planned.Dependencies, u.dependencies()))
}
