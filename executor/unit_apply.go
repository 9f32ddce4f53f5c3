package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/terragrunt"
)

// applyUnit goes through Terragrunt again, for its hooks and for fresh credentials.
func (r *run) applyUnit(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord) error {
	r.clock.enter("terragrunt")
	u := r.newUnit(record.Spec, source, record.Unit.Program, cli)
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
	// The state has changed, and those who wait on it must hear of that.
	if applied && err != nil {
		r.log.Printf("%s", failure.Text(err))
		r.warn("The plan was applied, but Terragrunt's hooks failed or were stopped afterwards; see the log.")
		return nil
	}
	return err
}
