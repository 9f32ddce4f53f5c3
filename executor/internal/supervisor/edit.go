package supervisor

import (
	"context"
	"slices"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

// edit carries out an Import or a StateRm.
func (r *run) edit(ctx context.Context) error {
	r.log.Masker().Learn(secret.Credentials(r.Spec.Edit.ID)...)
	r.clock.enter("checkout")
	source, err := r.checkOut(ctx)
	if err != nil {
		return err
	}
	// An edit cannot be made again, so nothing may refuse its writes.
	if err := r.fillCheckout(ctx); err != nil {
		return err
	}
	r.clock.enter("environment")
	if err := r.exportEnvironment(ctx); err != nil {
		return err
	}
	r.clock.enter("engine")
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.installer(), r.Spec.Stack)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	switch {
	case r.Spec.Stack.Workflow != nil:
		return r.editWorkflow(ctx, cli, source)
	case r.Spec.Stack.Terragrunt:
		return r.editUnit(ctx, cli, source, nil)
	}
	inputs, err := r.prepareVariables(source.Dir(), r.Spec.Stack, r.Spec.Flags)
	r.concealInputs(r.Spec.Stack, inputs)
	if err != nil {
		return err
	}
	if err := cli.ShareVarFiles(inputs.Files, inputs.Constants); err != nil {
		return err
	}
	state, err := r.initialize(ctx, cli, source, backendConfig(r.Spec.Stack))
	if err != nil {
		return err
	}
	return r.withBackup(ctx, cli, source, state, func() error { return r.editIn(ctx, cli, inputs, nil) })
}

func (r *run) editUnit(ctx context.Context, cli *engine.CLI, source checkout.Stack, extraArgs []string) error {
	program, err := terragrunt.Find(ctx, r.installer(), r.Spec.Stack.TerragruntVersion, source.Dir())
	if err != nil {
		return err
	}
	r.clock.enter("terragrunt")
	u := r.newUnit(r.Spec, source, program, cli)
	args := []string{"import", terragrunt.Marker, "-input=false"}
	if r.Spec.Op == runspec.StateRm {
		args = []string{"state", "rm", terragrunt.Marker}
	}
	args = append(args, job.EditOperands(r.Spec)...)
	var state *initialized
	edited, err := u.drive(ctx, steps{
		args: args,
		init: func(h handover) (err error) {
			defer r.clock.enter("terragrunt")
			state, err = u.initializeUnit(ctx, h)
			return err
		},
		main: func(h handover) error {
			if state == nil {
				return failure.New("Terragrunt did not initialize the unit; no hook may do that in its place")
			}
			defer r.clock.enter("terragrunt")
			inputs, err := u.passVariables(h, h.call.Added(args))
			if err != nil {
				return err
			}
			return r.withBackup(ctx, h.cli, h.dir, *state, func() error { return r.editIn(ctx, h.cli, inputs, extraArgs) })
		},
	})
	if edited && err != nil {
		r.log.Printf("%s", failure.Text(err))
		r.warn("The state was changed, but Terragrunt's hooks failed or were stopped afterwards; see the log.")
		return nil
	}
	return err
}

// editIn has the engine make the change. It is for withBackup to call.
func (r *run) editIn(ctx context.Context, cli *engine.CLI, inputs variables.Inputs, extraArgs []string) error {
	edit := r.Spec.Edit
	options := engine.EditOptions{ExtraArgs: extraArgs, LockTimeout: r.LockTimeout}
	if r.Spec.Op == runspec.Import {
		r.clock.enter("import")
		return cli.Import(ctx, edit.Addresses[0], edit.ID, inputs.Files, options)
	}
	r.clock.enter("state rm")
	// The engine is content if any one of the addresses matches.
	var instances []string
	if r.result.Backup != "" {
		var err error
		if instances, err = cli.WouldRemove(ctx, edit.Addresses); err != nil {
			return err
		}
	}
	for _, address := range edit.Addresses {
		if !slices.ContainsFunc(instances, func(instance string) bool { return stack.MatchesAddress(address, instance) }) {
			return failure.New("%s matches nothing in the state, so nothing was removed; correct the address", address)
		}
	}
	return cli.Remove(ctx, edit.Addresses, options)
}
