package supervisor

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// planRecord is what an apply takes over from its plan. Like the plan file
// beside it, it holds the values of variables.
type planRecord struct {
	Spec      runspec.Spec     `json:"spec"`
	Binary    engine.Binary    `json:"binary"`
	Variables variables.Inputs `json:"variables"`
	State     stateRecord      `json:"state"`
	Resources int              `json:"resources"`
	// Checksum is the plan file's, which a hook could replace.
	Checksum string             `json:"checksum,omitempty"`
	Unit     *unitRecord        `json:"unit,omitempty"`
	Relay    relayRecord        `json:"relay,omitzero"`
	Jobs     []stack.PlannedJob `json:"jobs,omitempty"`
	// Basis is empty for a plan from before Sluice recorded it.
	Basis basis `json:"basis,omitzero"`
	// Counts tell whether an apply by run steps has done all of the plan.
	Counts *stack.Counts `json:"counts,omitempty"`
	// Steps is nil only if a workflow's own steps apply the plan.
	Steps *journal.Plan `json:"steps,omitempty"`
}

// madePlan is a plan that is not yet on record, and so cannot be applied.
type madePlan struct {
	record planRecord
	result runspec.PlanResult
	// planned is what policies judge.
	planned engine.Planned
}

// plan carries out a Plan or an Inspect.
func (r *run) plan(ctx context.Context) error {
	if err := r.planStack(ctx); err != nil {
		return err
	}
	r.pruneCheckout()
	return r.packPlan(ctx)
}

func (r *run) planStack(ctx context.Context) error {
	if err := jobRules(r.Spec).Check(); err != nil && r.Spec.Op == runspec.Plan {
		return err
	}
	r.clock.enter("checkout")
	source, err := r.checkOut(ctx)
	if err == nil {
		err = r.keepPristine(ctx)
	}
	if err != nil {
		return err
	}
	r.clock.enter("environment")
	if err := r.exportEnvironment(ctx); err != nil {
		return err
	}
	if r.Spec.Stack.Workflow != nil {
		return r.planWorkflow(ctx, source)
	}
	if r.Spec.Stack.Terragrunt {
		return r.planUnit(ctx, source)
	}
	inputs, err := r.prepareVariables(source.Dir(), r.Spec.Stack, r.Spec.Flags)
	r.concealInputs(r.Spec.Stack, inputs)
	if err != nil {
		return err
	}
	r.warnOfUnused(inputs)
	r.clock.enter("engine")
	cli, err := engine.Choose(ctx, r.engineSetup(source), r.installer(), r.Spec.Stack)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	if err := cli.ShareVarFiles(inputs.Files, inputs.Constants); err != nil {
		return err
	}

	state, err := r.initialize(ctx, cli, source, backendConfig(r.Spec.Stack))
	if err != nil {
		return err
	}
	if r.Spec.Op == runspec.Inspect {
		return r.inspect(ctx, cli, state)
	}
	made, err := r.makePlan(ctx, cli, source, inputs, state)
	if err != nil {
		return err
	}
	return r.savePlan(ctx, made)
}

func (r *run) warnOfUnused(inputs variables.Inputs) {
	for _, name := range inputs.Unused {
		r.warn("The stack declares no variable %q, so its value is not used.", name)
	}
}

func (r *run) concealInputs(def stack.Definition, inputs variables.Inputs) {
	r.log.Conceal(inputs.Secrets...)
	r.log.ConcealInDiagnostics(inputs.Values, slices.Concat(inputs.Files, def.BackendConfigFiles))
	r.concealSettings(def.BackendConfig)
}

func (r *run) engineSetup(source checkout.Stack) engine.Setup {
	return engine.Setup{Dir: source.Dir(), Log: r.log, StopGrace: r.StopGrace, AfterCommand: r.endProviders, Cache: r.cache(), Scratch: r.planDir.Work()}
}

func (r *run) useEngine(cli *engine.CLI) {
	r.result.EngineVersion = cli.Binary().Version
	r.log.Printf("using %s %s", cli.Binary().Engine, cli.Binary().Version)
}

func (r *run) inspect(ctx context.Context, cli *engine.CLI, state initialized) error {
	r.clock.enter("inspect")
	if state.absent {
		r.result.Snapshot = &stack.Snapshot{}
		return nil
	}
	contents, err := pullContents(ctx, cli)
	if err == nil {
		r.result.Resources, r.result.Snapshot = contents.Resources, &contents.Snapshot
	}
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

// makePlan plans in dir, which is initialized.
func (r *run) makePlan(ctx context.Context, cli *engine.CLI, dir checkout.Stack, inputs variables.Inputs, state initialized) (madePlan, error) {
	r.clock.enter("plan")
	flags := r.Spec.Flags
	if err := r.copyUpstreamStates(ctx, r.Spec, state.localPath()); err != nil {
		return madePlan{}, err
	}
	if r.Spec.Stack.Workflow == nil {
		r.learnUpstreamOutputs(ctx, cli, r.Spec)
	}
	// A plan can write beside its modules, and what it writes is no part of their code.
	fetched, err := r.fetchedCode(dir.Dir())
	if err != nil {
		return madePlan{}, err
	}
	planner := jobPlanner{run: r, cli: cli, dir: dir, state: state, gate: inputs.Gate, options: engine.PlanOptions{
		Out: r.dir.PlanFile(), VarFiles: inputs.Files, Flags: flags, MayBeRemote: backend.MayExecute(state.backend),
	}}
	planned, jobs, err := planner.plan(ctx)
	if err != nil {
		return madePlan{}, r.explainFailedPlan(ctx, cli, dir, state, err)
	}
	if err := r.checkStateEngine(withCode(slices.Clone(fetched), r.providerCode(r.relayed.Packages)...), planned.JSON); err != nil {
		return madePlan{}, err
	}
	places := []string{r.dir.Checkout()}
	if r.Spec.Stack.Terragrunt {
		// Its name holds hashes of the checkout's.
		places = []string{dir.Dir(), r.dir.Checkout()}
	}
	sum, err := planfile.Summarize(planned.JSON, planfile.SummaryOptions{
		Changes: planned.Changes, RefreshOnly: flags.RefreshOnly, Places: places, CleanUp: jobs.With(stack.JobCleanUp),
	})
	if err != nil {
		return madePlan{}, err
	}
	checksum, err := disk.Checksum(r.dir.PlanFile())
	if err != nil {
		return madePlan{}, failure.Wrap(err, "cannot read the plan")
	}
	stored, err := r.storedState(ctx, cli, planned.JSON)
	if err == nil && doubtsDefault(r.Spec, state.Workspace, state.backend) {
		err = r.checkEmptyDefault(ctx, cli, dir, state.backend, stored)
	}
	if err != nil {
		return madePlan{}, err
	}
	if flags.Destroy && len(flags.Targets) == 0 {
		// The engines list the outputs that the code gives now, not those that the state loses.
		sum.Counts.Outputs = stored.Outputs
	}
	based := basis{State: r.noteState(stored)}
	if based.Upstream, err = r.upstreamOf(cli, planned, inputs); err != nil {
		return madePlan{}, err
	}
	if err := r.pinCode(&based, dir.Dir()); err != nil {
		return madePlan{}, err
	}
	r.writeChanges(planned)
	inputs.Secrets = append(inputs.Secrets, r.secretVars...)
	return madePlan{
		planned: planned,
		record: planRecord{
			Spec: r.Spec, Binary: cli.Binary(), Variables: inputs, State: state.stateRecord, Resources: sum.Resources, Checksum: checksum,
			Basis: based, Relay: r.relayed, Jobs: jobs.Jobs, Steps: journal.Outline(planned.JSON, r.dir.PlanFile()),
		},
		result: runspec.PlanResult{
			// It takes an apply to drop a job of which only the record is left.
			Changes:  planned.Changes || sum.Counts != stack.Counts{} || len(jobs.With(stack.JobDestroy)) > 0,
			Counts:   sum.Counts,
			Digest:   sum.Digest,
			Destroys: sum.Destroys,
			Replaces: sum.Replaces,
			Diff:     planned.Diff,

			Code: withCode(fetched, r.providerCode(r.relayed.Packages)...), RunsCommands: provisions(planned.JSON, state.words),
			Jobs: jobs.Jobs, OnlyCleanUp: sum.OnlyCleanUp, UnmatchedJobs: jobs.Unmatched,
			CreatesDoubted: createdAmong(r.Spec.Doubted, planned.JSON),
		},
	}, nil
}

func (r *run) savePlan(ctx context.Context, made madePlan) error {
	if err := r.checkPolicies(ctx, &made); err != nil {
		return err
	}
	r.pathInPlan = r.Leased && bytes.Contains(made.planned.Text, []byte(r.workName()))
	var syncErr error
	// A workflow's own steps need not write a plan file.
	if made.record.Checksum != "" {
		syncErr = disk.Sync(r.dir.PlanFile())
	}
	if err := errors.Join(syncErr, disk.WriteJSON(r.dir.PlanRecord(), made.record)); err != nil {
		return failure.Wrap(err, "cannot save the plan")
	}
	r.result.Resources, r.result.Plan = made.record.Resources, &made.result
	return nil
}
