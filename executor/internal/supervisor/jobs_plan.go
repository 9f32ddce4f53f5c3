package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/oneshot"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func jobRules(s runspec.Spec) oneshot.Request {
	return oneshot.Request{OneShot: s.Stack.OneShot, Flags: s.Flags, Records: s.Jobs}
}

// prepareVariables works out the variables of the module in dir, with the one that gates its jobs.
func (r *run) prepareVariables(dir string, def stack.Definition, flags stack.Flags) (variables.Inputs, error) {
	inputs, err := variables.Prepare(dir, def, flags, r.dir.VarFile())
	if name := jobRules(r.Spec).Variable(); err == nil && name != "" && r.Spec.Op == runspec.Plan {
		err = inputs.AddGate(dir, def, name, filepath.Join(r.dir.Work(), "jobs.tfvars.json"))
	}
	return inputs, err
}

// jobPlanner makes the plans that the rules for one-shot jobs ask for.
type jobPlanner struct {
	run     *run
	cli     *engine.CLI
	dir     checkout.Stack
	state   initialized
	gate    variables.Gate
	options engine.PlanOptions

	stored []oneshot.Stored
	last   engine.Planned
}

// plan returns the plan that is left in the plan file.
func (p *jobPlanner) plan(ctx context.Context) (engine.Planned, oneshot.Verdict, error) {
	verdict, err := jobRules(p.run.Spec).Plan(oneshot.Engine{
		Plan:    func(step oneshot.Step) (oneshot.Made, error) { return p.take(ctx, step) },
		State:   func() ([]oneshot.Stored, error) { return p.readState(ctx) },
		Relayed: len(p.run.relayed.Packages) > 0, WhyNoRelay: p.state.plain,
	})
	if err != nil {
		return engine.Planned{}, verdict, errors.Join(err, os.RemoveAll(p.options.Out))
	}
	for _, warning := range verdict.Warnings {
		p.run.warn("%s", warning)
	}
	return p.last, verdict, nil
}

func (p *jobPlanner) readState(ctx context.Context) ([]oneshot.Stored, error) {
	if p.state.absent {
		return nil, nil
	}
	text, err := p.cli.PullState(ctx)
	if err != nil {
		return nil, err
	}
	if p.stored, err = oneshot.ParseState(text); err != nil {
		return nil, failure.Wrap(err, "cannot look for the stack's one-shot jobs in its state")
	}
	return p.stored, nil
}

func (p *jobPlanner) take(ctx context.Context, step oneshot.Step) (made oneshot.Made, err error) {
	if step.Why != "" {
		p.run.log.Printf("%s", step.Why)
	}
	// A plan that crashes must not pass for the one before it.
	if err := errors.Join(p.gate.Set(step.Enabled), os.RemoveAll(p.options.Out)); err != nil {
		return made, err
	}
	options := p.options
	options.Unseen, options.Flags.Replace = step.Probe, slices.Concat(options.Flags.Replace, step.Replace)
	holds := p.hold(step.Hold)
	p.last, err = p.run.planInCheckout(ctx, p.cli, p.dir, p.state, options)
	made.Plan = p.last.JSON
	if holds != nil {
		made.Held, made.Twins = holds.Outcome()
	}
	return made, err
}

func (p *jobPlanner) hold(addresses []string) *relay.Holds {
	if p.run.relay == nil {
		return nil
	}
	var stored []relay.Stored
	for _, s := range p.stored {
		stored = append(stored, relay.Stored{
			Address: s.Address, Type: s.Type, SchemaVersion: s.SchemaVersion, Attributes: s.Attributes, Hold: slices.Contains(addresses, s.Address),
		})
	}
	return p.run.relay.Hold(stored)
}
