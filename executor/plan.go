package executor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/summary"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/stack"
)

// planRecord is what an apply takes over from its plan. Like the plan file
// beside it, it holds the values of variables.
type planRecord struct {
	Spec      Spec             `json:"spec"`
	Binary    engine.Binary    `json:"binary"`
	Variables variables.Inputs `json:"variables"`
	State     stateRecord      `json:"state"`
	Resources int              `json:"resources"`
}

// plan carries out a Plan or an Inspect.
func (r *run) plan(ctx context.Context) error {
	source, err := r.checkOut(ctx)
	if err != nil {
		return err
	}
	if err := r.exportEnvironment(ctx); err != nil {
		return err
	}
	inputs, err := variables.Prepare(source.Dir(), r.Spec.Stack, r.Spec.Flags, r.dir.VarFile())
	r.concealInputs(r.Spec.Stack, inputs)
	if err != nil {
		return err
	}
	for _, name := range inputs.Unused {
		r.warn("The stack declares no variable %q, so its value is not used.", name)
	}
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.DataDir, r.Spec.Stack)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	if err := cli.ShareVarFiles(inputs.Files, inputs.Constants); err != nil {
		return err
	}

	state, err := r.initialize(ctx, cli, source)
	if err != nil {
		return err
	}
	if r.Spec.Op == Inspect {
		return r.inspect(ctx, cli, state)
	}
	if err := r.copyUpstreamStates(ctx, r.Spec, state.localPath()); err != nil {
		return err
	}
	inputs.Secrets = append(inputs.Secrets, r.secretVars...)
	return r.savePlan(ctx, cli, planRecord{Spec: r.Spec, Binary: cli.Binary(), Variables: inputs, State: state.stateRecord}, state.backend)
}

func (r *run) checkOut(ctx context.Context) (checkout.Stack, error) {
	def := r.Spec.Stack
	if err := disk.MakeDir(r.dir.Work()); err != nil {
		return checkout.Stack{}, failure.Wrap(err, "cannot make a working directory")
	}
	if err := checkout.Create(ctx, r.GitDir, r.Spec.Source.Commit, r.dir.Checkout()); err != nil {
		return checkout.Stack{}, err
	}
	source, err := checkout.Open(r.dir.Checkout(), def.Dir)
	if err != nil {
		return source, err
	}
	if err := source.CheckFiles("var file", slices.Concat(def.VarFiles, r.Spec.Flags.VarFiles)); err != nil {
		return source, err
	}
	if err := source.CheckFiles("backend config file", def.BackendConfigFiles); err != nil {
		return source, err
	}
	// These are trusted to be the engine's work, so committed ones must go.
	err = errors.Join(os.RemoveAll(filepath.Join(source.Dir(), ".terraform")), os.RemoveAll(filepath.Join(source.Dir(), rundir.ErroredState)))
	if err != nil {
		return source, failure.Wrap(err, "cannot clean the working directory")
	}
	return source, nil
}

func (r *run) concealInputs(def stack.Definition, inputs variables.Inputs) {
	r.log.Conceal(inputs.Secrets...)
	r.log.ConcealInDiagnostics(inputs.Values, slices.Concat(inputs.Files, def.BackendConfigFiles))
	r.concealSettings(def.BackendConfig)
}

func (r *run) engineSetup(source checkout.Stack) engine.Setup {
	return engine.Setup{Dir: source.Dir(), Log: r.log, StopGrace: r.StopGrace}
}

func (r *run) useEngine(cli *engine.CLI) {
	r.result.EngineVersion = cli.Binary().Version
	r.log.Printf("using %s %s", cli.Binary().Engine, cli.Binary().Version)
}

func (r *run) inspect(ctx context.Context, cli *engine.CLI, state initialized) error {
	if state.absent {
		return nil
	}
	contents, err := pullContents(ctx, cli)
	r.result.Resources = contents.Resources
	return err
}

func pullContents(ctx context.Context, cli *engine.CLI) (localstate.Contents, error) {
	text, err := cli.PullState(ctx)
	if err != nil {
		return localstate.Contents{}, err
	}
	contents, err := localstate.Parse(text)
	if err != nil {
		return contents, failure.Wrap(err, "cannot read the state")
	}
	return contents, nil
}

func (r *run) savePlan(ctx context.Context, cli *engine.CLI, record planRecord, used stack.Backend) error {
	planned, err := cli.Plan(ctx, engine.PlanOptions{
		Out: r.dir.PlanFile(), VarFiles: record.Variables.Files, Flags: r.Spec.Flags, MayBeRemote: backend.MayExecute(used),
	})
	if err != nil {
		return err
	}
	sum, err := summary.Of(planned.JSON, summary.Options{
		Changes: planned.Changes, RefreshOnly: r.Spec.Flags.RefreshOnly, Checkout: r.dir.Checkout(),
	})
	if err != nil {
		return failure.Wrap(err, "cannot read the plan")
	}
	if flags := r.Spec.Flags; flags.Destroy && len(flags.Targets) == 0 {
		// The engines list the outputs that the code gives now, not those that the state loses.
		stored, err := pullContents(ctx, cli)
		if err != nil {
			return err
		}
		sum.Counts.Outputs = stored.Outputs
	}
	record.Resources = sum.Resources
	if err := errors.Join(disk.Sync(r.dir.PlanFile()), disk.WriteJSON(r.dir.PlanRecord(), record)); err != nil {
		return failure.Wrap(err, "cannot save the plan")
	}
	r.result.Resources = sum.Resources
	r.result.Plan = &PlanResult{
		Changes:  planned.Changes || sum.Counts != stack.Counts{},
		Counts:   sum.Counts,
		Digest:   sum.Digest,
		Destroys: sum.Destroys,
		Replaces: sum.Replaces,
		Diff:     planned.Diff,
	}
	return nil
}
