package supervisor

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// gateway is the one way to the engine. Whichever program issues a command, the
// gateway sees to its variables, providers, state, saved plan, journal, jobs and masking.
type gateway struct {
	*run
	storage   *storage
	work      *workdir
	unpacker  *unpacker
	providers *providerSet
	pins      *codePins
	states    *states
	upstreams *upstreams

	// source is the stack's directory, and cli the engine in there.
	source checkout.Stack
	cli    *engine.CLI
	// asked is the spec before any step's arguments went into the run's.
	asked runspec.Spec
	// state is nil until it has been opened.
	state *initialized
	// unchanged has init's variables for as long as no step, argument or hook can have changed them or the state.
	unchanged *variables.Inputs
}

func newGateway(r *run) *gateway {
	g := &gateway{run: r, asked: r.Spec, storage: &storage{r}, unpacker: &unpacker{run: r}, providers: &providerSet{run: r}, pins: &codePins{r}}
	g.work = &workdir{run: r, providers: g.providers}
	g.states = &states{run: r, storage: g.storage}
	g.upstreams = &upstreams{run: r, storage: g.storage, work: g.work}
	return g
}

// call is a command that has reached the gateway. This process has its environment, since
// terraform-exec takes TF_VAR_*, TF_CLI_ARGS_* and TF_REATTACH_PROVIDERS in no other way.
type call struct {
	cli *engine.CLI
	// dir is where the engine runs, which a wrapper may have made.
	dir checkout.Stack
	// command and options are a wrapper's words, and empty if there is none.
	command string
	options []string
	// confirm, if set, checks that dir still leads to the state that init has opened.
	confirm func(context.Context) error
}

// issuer is the program that issues a stack's engine commands. It has a method for
// each built-in step, and ends up in the gateway's method of the same name.
type issuer interface {
	// init may leave its work to the command that follows.
	init(ctx context.Context) error
	// plan ends with errInspected or errExcluded if there is no plan to make.
	plan(ctx context.Context) (madePlan, error)
	apply(ctx context.Context, record planRecord) error
	edit(ctx context.Context, extraArgs []string) error
	// access calls use in the directory and the environment of the plan's apply, and changes nothing itself.
	access(ctx context.Context, record planRecord, use func(call) error) error
}

func (g *gateway) issuer(isUnit bool) issuer {
	if isUnit {
		return &viaTerragrunt{run: g.run, gate: g}
	}
	return direct{g}
}

// direct issues the commands of a stack that has no wrapper.
type direct struct{ gate *gateway }

func (d direct) call() call {
	return call{cli: d.gate.cli, dir: d.gate.source, confirm: d.gate.confirmState}
}

func (d direct) init(ctx context.Context) error { return d.gate.init(ctx, d.call()) }

func (d direct) plan(ctx context.Context) (madePlan, error) { return d.gate.plan(ctx, d.call()) }

func (d direct) apply(ctx context.Context, record planRecord) error {
	return d.gate.apply(ctx, d.call(), record)
}

func (d direct) edit(ctx context.Context, extraArgs []string) error {
	return d.gate.edit(ctx, d.call(), extraArgs)
}

func (d direct) access(_ context.Context, _ planRecord, use func(call) error) error {
	return use(d.call())
}

// open checks the commit out, and readies the environment and the engine. checkedOut precedes the run's containment.
func (g *gateway) open(ctx context.Context, checkedOut func(context.Context) error) (err error) {
	g.clock.enter("checkout")
	if g.source, err = g.work.checkOut(ctx); err != nil {
		return err
	}
	if err := checkedOut(ctx); err != nil {
		return err
	}
	g.clock.enter("environment")
	if err := g.exportEnvironment(ctx); err != nil {
		return err
	}
	g.clock.enter("engine")
	g.cli, err = g.chooseEngine(ctx)
	return err
}

func (g *gateway) chooseEngine(ctx context.Context) (*engine.CLI, error) {
	cli, err := engine.Choose(ctx, g.engineSetup(g.source), g.installer(), g.Spec.Stack)
	if err == nil {
		g.useEngine(cli)
	}
	return cli, err
}

func (g *gateway) engineIn(dir string) (*engine.CLI, error) {
	setup := g.engineSetup(g.source)
	setup.Dir = dir
	return g.cli.With(setup)
}

// init initializes the call's directory, and opens its state.
func (g *gateway) init(ctx context.Context, c call) error {
	def := g.Spec.Stack
	var config engine.BackendConfig
	config, c.options = splitBackendConfig(c.options)
	config.Files = append(config.Files, g.rebase(c, def.BackendConfigFiles)...)
	config.Settings = append(config.Settings, def.BackendConfig...)
	g.concealSettings(config.Settings)
	// A later step may yet write a var file.
	def.VarFiles = slices.DeleteFunc(slices.Clone(def.VarFiles), func(name string) bool {
		return slices.Contains(g.asked.Stack.VarFiles, name) && g.source.CheckFiles("var file", []string{name}) != nil
	})
	inputs, err := g.passVariables(c, def)
	if err != nil {
		return err
	}
	state, err := g.initialize(ctx, c.cli, c.dir, config)
	if err != nil {
		return err
	}
	if len(def.VarFiles) == len(g.Spec.Stack.VarFiles) {
		// Otherwise init itself may have fetched the missing one.
		g.unchanged = &inputs
	}
	return g.opened(ctx, c.cli, state)
}

func splitBackendConfig(options []string) (config engine.BackendConfig, others []string) {
	for _, option := range options {
		given, isConfig := strings.CutPrefix(option, "-backend-config=")
		switch name, value, isSetting := strings.Cut(given, "="); {
		case !isConfig:
			others = append(others, option)
		case isSetting:
			config.Settings = append(config.Settings, stack.Setting{Name: name, Value: value})
		default:
			config.Files = append(config.Files, given)
		}
	}
	return config, others
}

// opened ends an inspection, which needs no more than the state.
func (g *gateway) opened(ctx context.Context, cli *engine.CLI, state initialized) error {
	g.state = &state
	if g.Spec.Op != runspec.Inspect {
		return nil
	}
	return cmp.Or(g.states.inspect(ctx, cli, state), errInspected)
}

// plan makes the saved plan, which savePlan then puts on record.
func (g *gateway) plan(ctx context.Context, c call) (madePlan, error) {
	inputs, err := g.prepare(ctx, c)
	if err != nil {
		return madePlan{}, err
	}
	for _, name := range inputs.Unused {
		g.warn("The stack declares no variable %q, so its value is not used.", name)
	}
	return g.makePlan(ctx, c.cli, c.dir, inputs, *g.state)
}

func (g *gateway) apply(ctx context.Context, c call, record planRecord) error {
	return (&applier{gateway: g}).applyIn(ctx, c.cli, c.dir, record)
}

func (g *gateway) edit(ctx context.Context, c call, extraArgs []string) error {
	inputs, err := g.prepare(ctx, c)
	if err != nil {
		return err
	}
	e := &editor{g}
	return e.withBackup(ctx, c.cli, c.dir, *g.state, func() error { return e.editIn(ctx, c.cli, inputs, extraArgs) })
}

// prepare returns the variables for a command that follows init, once the state is open and still the same.
func (g *gateway) prepare(ctx context.Context, c call) (variables.Inputs, error) {
	if g.unchanged != nil {
		return *g.unchanged, nil
	}
	inputs, err := g.passVariables(c, g.Spec.Stack)
	if err != nil || c.confirm == nil {
		return inputs, err
	}
	return inputs, c.confirm(ctx)
}

// confirmState opens the state that run steps have initialized, or checks that they have left Sluice's.
func (g *gateway) confirmState(ctx context.Context) error {
	if g.state == nil {
		state, err := g.states.openState(ctx, g.cli, g.source, backendConfig(g.Spec.Stack))
		if err != nil {
			return err
		}
		state.plain = "the workflow has no built-in init"
		return g.opened(ctx, g.cli, state)
	}
	// An absent workspace has a stand-in for its backend, and a local state is a copy.
	if g.state.absent || g.state.Local != nil && g.cli.Selected() == g.state.Workspace {
		return nil
	}
	if same, err := g.states.isSameState(g.cli, g.source, g.Spec, g.state.stateRecord); err != nil || !same {
		return failure.Wrap(err, "a step of the workflow %q changes the backend or the workspace after init; put it before init, and give the stack its workspace in its config", workflowOf(g.Spec.Stack).Name)
	}
	return nil
}

// passVariables readies the engine for the stack's own variables and a wrapper's options.
func (g *gateway) passVariables(c call, def stack.Definition) (variables.Inputs, error) {
	flags := g.Spec.Flags
	def.VarFiles, flags.VarFiles = g.rebase(c, def.VarFiles), g.rebase(c, flags.VarFiles)
	inputs, err := g.prepareVariables(c.dir.Dir(), def, flags)
	if c.command != "" {
		inputs.NoteOptions(c.dir.Dir(), def.Engine, c.options)
	}
	g.concealInputs(def, inputs)
	if err != nil {
		return inputs, err
	}
	// The kept state is the only one, whatever file a wrapper would name.
	options := slices.DeleteFunc(c.options, namesStateFile)
	return inputs, errors.Join(engine.AddArguments(c.command, options...), c.cli.ShareVarFiles(inputs.Files, inputs.Constants))
}

// rebase makes paths from the stack's directory into paths from a wrapper's.
func (g *gateway) rebase(c call, paths []string) []string {
	if c.command == "" {
		return paths
	}
	up, _ := filepath.Rel(c.dir.Dir(), g.source.Dir()) // Both are absolute.
	var rebased []string
	for _, path := range paths {
		rebased = append(rebased, up+"/"+path)
	}
	return rebased
}

func (g *gateway) engineSetup(source checkout.Stack) engine.Setup {
	return engine.Setup{Dir: source.Dir(), Log: g.log, StopGrace: g.StopGrace, AfterCommand: g.providers.endProviders, Cache: g.cache(), Scratch: g.planDir.Work()}
}

func (g *gateway) useEngine(cli *engine.CLI) {
	g.result.EngineVersion = cli.Binary().Version
	g.log.Printf("using %s %s", cli.Binary().Engine, cli.Binary().Version)
}

// reopenEngine returns the engine that made a plan. For a plan from another machine
// it gets that version, the providers and Terragrunt, which it notes in record.Unit.
// All that takes the run's environment.
func (g *gateway) reopenEngine(ctx context.Context, source checkout.Stack, record planRecord) (*engine.CLI, error) {
	planned := record.Binary
	if g.unpacker.carried == nil {
		return engine.Reopen(ctx, g.engineSetup(source), planned)
	}
	if planned.Engine != stack.Terraform && planned.Engine != stack.Tofu {
		return nil, failure.New("the saved plan names no engine; plan again")
	}
	cli, err := engine.Choose(ctx, g.engineSetup(source), g.installer(), stack.Definition{Engine: planned.Engine, Version: planned.Version})
	if err == nil && cli.Binary().Version != planned.Version {
		err = failure.New("PATH has %s", cli.Binary().Version)
	}
	if err != nil {
		return nil, failure.Wrap(err, "this worker cannot get %s %s, which made the plan; install it or let the worker download it, and %s again", planned.Engine, planned.Version, job.CommandFor(g.Spec.Op))
	}
	if record.Unit == nil {
		return cli, g.unpacker.reinstallProviders(ctx, cli)
	}
	if record.Unit.Program, err = terragrunt.Find(ctx, g.installer(), g.unpacker.carried.Terragrunt, source.Dir()); err != nil {
		return nil, failure.Wrap(err, "this worker cannot get the Terragrunt that made the plan; install it or let the worker download it, and %s again", job.CommandFor(g.Spec.Op))
	}
	// Hooks may need the providers, while the unit may be what says where they come from.
	if err := g.unpacker.reinstallProviders(ctx, cli); err != nil {
		g.log.Printf("the providers will be installed with the unit's own environment")
	}
	return cli, nil
}

// initialize leaves the directory ready to plan the stack's workspace.
func (g *gateway) initialize(ctx context.Context, cli *engine.CLI, source checkout.Stack, config engine.BackendConfig) (initialized, error) {
	g.clock.enter("init")
	def := g.Spec.Stack
	supplied, err := g.providers.supplyProviders(ctx, cli, source.Dir())
	if err != nil {
		return initialized{}, err
	}
	if err := cli.Init(ctx, config, def.Workspace); err != nil {
		return initialized{}, err
	}
	state, err := g.states.openState(ctx, cli, source, config)
	if err != nil {
		return initialized{}, err
	}
	err = g.providers.adoptProviders(ctx, supplied)
	state.words, state.plain = supplied.config.Words, supplied.plain
	return state, err
}

// prepareVariables works out the variables of the module in dir, with the one that gates its jobs.
func (g *gateway) prepareVariables(dir string, def stack.Definition, flags stack.Flags) (variables.Inputs, error) {
	inputs, err := variables.Prepare(dir, def, flags, g.dir.VarFile())
	if name := jobRules(g.Spec).Variable(); err == nil && name != "" && g.Spec.Op == runspec.Plan {
		err = inputs.AddGate(dir, def, name, filepath.Join(g.dir.Work(), "jobs.tfvars.json"))
	}
	return inputs, err
}

func namesStateFile(option string) bool {
	name, _, _ := strings.Cut(option, "=")
	return name == "-state" || name == "-state-out" || name == "-backup"
}
