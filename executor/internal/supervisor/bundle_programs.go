package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

const reinstallDir = "reinstall"

// reopenEngine returns the engine that made a plan. For a plan from another machine
// it gets that version, the providers and Terragrunt, which it notes in record.Unit.
// All that takes the run's environment.
func (r *run) reopenEngine(ctx context.Context, source checkout.Stack, record planRecord) (*engine.CLI, error) {
	planned := record.Binary
	if r.carried == nil {
		return engine.Reopen(ctx, r.engineSetup(source), planned)
	}
	if planned.Engine != stack.Terraform && planned.Engine != stack.Tofu {
		return nil, failure.New("the saved plan names no engine; plan again")
	}
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.installer(), stack.Definition{Engine: planned.Engine, Version: planned.Version})
	if err == nil && cli.Binary().Version != planned.Version {
		err = failure.New("PATH has %s", cli.Binary().Version)
	}
	if err != nil {
		return nil, failure.Wrap(err, "this worker cannot get %s %s, which made the plan; install it or let the worker download it, and %s again", planned.Engine, planned.Version, job.CommandFor(r.Spec.Op))
	}
	if record.Unit == nil {
		return cli, r.reinstallProviders(ctx, cli)
	}
	if record.Unit.Program, err = terragrunt.Find(ctx, r.installer(), r.carried.Terragrunt, source.Dir()); err != nil {
		return nil, failure.Wrap(err, "this worker cannot get the Terragrunt that made the plan; install it or let the worker download it, and %s again", job.CommandFor(r.Spec.Op))
	}
	// Hooks may need the providers, while the unit may be what says where they come from.
	if err := r.reinstallProviders(ctx, cli); err != nil {
		r.log.Printf("the providers will be installed with the unit's own environment")
	}
	return cli, nil
}

// reinstallProviders gives this machine's store the packages of a plan from another. It can be repeated.
func (r *run) reinstallProviders(ctx context.Context, cli *engine.CLI) error {
	if r.carried == nil {
		return nil
	}
	dir, environ := filepath.Join(r.planDir.Work(), reinstallDir), os.Environ()
	for _, p := range r.carried.Packages {
		err := providers.Shared(r.cache()).Reinstall(ctx, p, dir, func() error {
			bare, err := cli.In(dir)
			// These can name the stack's files and variables.
			if err := errors.Join(err, os.Unsetenv("TF_CLI_ARGS_init"), os.Unsetenv("TF_ENCRYPTION")); err != nil {
				return err
			}
			return bare.InstallProviders(ctx)
		})
		if err := errors.Join(err, environment.Replace(environ)); err != nil {
			return failure.Wrap(cache.Explain(err), "this worker cannot install the very package of %s %s that made the plan; give both phases the same access to providers, and %s again", p.Address, p.Version, job.CommandFor(r.Spec.Op))
		}
	}
	return nil
}
