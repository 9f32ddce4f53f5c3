package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// unitRecord is what a unit's apply takes over from its plan.
type unitRecord struct {
	Program terragrunt.Program `json:"program"`
	// Dir is Terragrunt's working directory.
	Dir    string   `json:"dir"`
	Mocked []string `json:"mocked,omitempty"`
}

// unit is a run of a Terragrunt unit. It answers Terragrunt's calls to the engine.
type unit struct {
	*run
	gate *gateway
	// planned is the spec of the plan, also during its apply.
	planned runspec.Spec
	source  checkout.Stack
	program terragrunt.Program
	engine  *engine.CLI
	// environ is the run's environment, before Terragrunt added to it.
	environ []string
	// printed is what "output -json" gave for each dependency, by its directory.
	printed map[string][]byte
	// rendered is nil until render has succeeded.
	rendered *terragrunt.Rendered
}

func newUnit(g *gateway, planned runspec.Spec, program terragrunt.Program) *unit {
	g.exposed = true
	return &unit{
		run: g.run, gate: g, planned: planned, source: g.source, program: program, engine: g.cli,
		environ: os.Environ(), printed: map[string][]byte{},
	}
}

// findUnit is newUnit with the Terragrunt that the stack asks for.
func findUnit(ctx context.Context, g *gateway, planned runspec.Spec) (*unit, error) {
	program, err := terragrunt.Find(ctx, g.installer(), planned.Stack.TerragruntVersion, g.source.Dir())
	if err != nil {
		return nil, err
	}
	return newUnit(g, planned, program), nil
}

func renderUnit(ctx context.Context, g *gateway, planned runspec.Spec) (*unit, error) {
	u, err := findUnit(ctx, g, planned)
	if err != nil {
		return nil, err
	}
	return u, u.render(ctx)
}

// unitCommand is a command of Terragrunt's, and what takes the engine's place in it.
type unitCommand struct {
	// args have the marker.
	args []string
	// init is called at most once, and before main. Nil skips it: another init could
	// bring other modules or providers than were planned with.
	init, main func(call) error
}

// setup gives hooks a plugin cache of their own, since they too can run an engine.
func (u *unit) setup(answer func(terragrunt.Call) (terragrunt.Answer, error)) (terragrunt.Setup, error) {
	cache := u.planDir.OtherPluginCache("hooks")
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return terragrunt.Setup{}, failure.Wrap(err, "cannot prepare the plugin cache")
	}
	environ := append(slices.Clone(u.environ), providers.CacheVariable+"="+cache)
	return terragrunt.Setup{Dir: u.source.Dir(), Environ: environ, Log: u.log, Engine: answer}, nil
}

// render evaluates the unit's configuration, and reads its dependencies for all later commands.
func (u *unit) render(ctx context.Context) error {
	setup, err := u.setup(func(call terragrunt.Call) (terragrunt.Answer, error) { return u.answer(ctx, call) })
	if err != nil {
		return err
	}
	rendered, err := u.program.Render(ctx, setup, u.planDir.Scratch())
	if err == nil {
		u.rendered, u.result.Excluded = &rendered, rendered.Excluded()
	}
	return errors.Join(err, environment.Replace(u.environ))
}

var errNotRun = errors.New("Terragrunt ran no") //nolint:staticcheck // It is a name.

// drive runs Terragrunt, and reports whether its main step has succeeded.
func (u *unit) drive(ctx context.Context, s unitCommand) (done bool, err error) {
	// Older versions read some dependencies in a new directory each time.
	maps.DeleteFunc(u.printed, func(dir string, _ []byte) bool { return u.isNameless(dir) })
	var (
		initialized, attempted bool
		stepErr                error
	)
	setup, err := u.setup(func(asked terragrunt.Call) (terragrunt.Answer, error) {
		var step func(call) error
		given := s.args
		switch isInit := asked.Command() == "init" && asked.Unit(u.source.Dir()) == u.source.Dir(); {
		case !isInit && !asked.Marked():
			return u.answer(ctx, asked)
		case stepErr != nil: // A rule of the unit's retries or ignores the failure.
			return terragrunt.Answer{}, stepErr
		case isInit && initialized:
			return terragrunt.Answer{}, nil
		case isInit:
			initialized = true
			step, given = s.init, []string{"-migrate-state", "-force-copy"}
		case asked.Unit(u.source.Dir()) != u.source.Dir():
			return terragrunt.Answer{}, failure.New("Terragrunt works outside the unit's directory; remove download_dir from the unit")
		case attempted:
			return terragrunt.Answer{}, failure.New("Terragrunt asked for a second %s", s.args[0])
		default:
			attempted, step = true, s.main
		}
		stepErr = u.takeOver(ctx, asked, given, step)
		done = attempted && stepErr == nil
		// A hook could clear the directory, and with it the only copy of a state.
		if _, unsaved := errors.AsType[*unsavedError](stepErr); unsaved || errors.Is(stepErr, errInspected) || ctx.Err() != nil && stepErr != nil {
			return terragrunt.Answer{}, stepErr
		}
		if stepErr != nil {
			return terragrunt.Answer{Status: 1}, nil //nolint:nilerr // Terragrunt goes on to its error hooks, and stepErr is kept.
		}
		return terragrunt.Answer{}, nil
	})
	if err == nil {
		err = u.program.Run(ctx, setup, s.args...)
	}
	switch {
	case stepErr != nil:
		return false, stepErr
	case err == nil && !done:
		return false, fmt.Errorf("%w %s, as the unit's skip or no_run forbids; change that, or add the unit to ignore in sluice.yaml", errNotRun, s.args[0])
	}
	return done, err
}

// takeOver passes a call for the unit itself to step. Of its options, those that are given are left out.
func (u *unit) takeOver(ctx context.Context, asked terragrunt.Call, given []string, step func(call) error) error {
	cli, err := u.enter(asked)
	if err != nil {
		return err
	}
	// The engine is never given this variable, and would use another state than the unit means.
	if name := os.Getenv("TF_WORKSPACE"); name != "" && name != u.planned.Stack.Workspace {
		return failure.New("the unit sets TF_WORKSPACE; give the stack that workspace in sluice.yaml")
	}
	dir, err := u.source.Below(asked.Dir)
	if err != nil {
		return err
	}
	if err := errors.Join(u.gate.unpacker.restoreRewritten(), u.gate.unpacker.reinstallProviders(ctx, cli)); err != nil {
		return err
	}
	if step == nil {
		return nil
	}
	// Hooks run between any two calls.
	u.gate.unchanged = nil
	return step(call{cli: cli, dir: dir, command: asked.Command(), options: asked.Added(given)})
}

// enter gives this process the environment of a call, and an engine in its directory.
func (u *unit) enter(call terragrunt.Call) (*engine.CLI, error) {
	for _, entry := range call.Environ {
		if !slices.Contains(u.environ, entry) {
			name, value, _ := strings.Cut(entry, "=")
			u.conceal(name, environment.SecretsOf(name, value)...)
		}
	}
	if err := environment.Replace(call.Environ); err != nil {
		return nil, failure.Wrap(err, "cannot take on Terragrunt's environment")
	}
	return u.engine.With(engine.Setup{Dir: call.Dir, Log: u.log, StopGrace: u.StopGrace, Caller: call.Caller})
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

// answer is for the calls that Terragrunt makes for its own ends, most of them
// to read a dependency's outputs.
func (u *unit) answer(ctx context.Context, call terragrunt.Call) (terragrunt.Answer, error) {
	dir := call.Unit(u.source.Dir())
	asksForAll := call.Command() == "output" && slices.Contains(call.Args, "-json") &&
		!slices.ContainsFunc(call.Args[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
	switch text, known := u.printed[dir]; {
	case known && call.Command() == "init":
		return terragrunt.Answer{}, nil
	case known && asksForAll:
		return terragrunt.Answer{Stdout: text}, nil
	}
	cli, err := u.enter(call)
	if err != nil {
		return terragrunt.Answer{}, err
	}
	var relayed engine.Relayed
	switch call.Command() {
	case "apply", "destroy":
		err = failure.New("Terragrunt asked to %s something other than the saved plan", call.Command())
	case "init":
		relayed, err = u.initDependency(ctx, cli, call)
	case "output":
		relayed, err = u.readOutputs(ctx, cli, call)
		if err == nil && relayed.Status == 0 && dir != u.source.Dir() && asksForAll {
			u.noteOutputs(dir, relayed.Stdout)
		}
	default:
		relayed, err = cli.Relay(ctx, call.Args)
	}
	return terragrunt.Answer(relayed), err
}

func (u *unit) initDependency(ctx context.Context, cli *engine.CLI, call terragrunt.Call) (engine.Relayed, error) {
	// Each lock file vouches for other entries of the shared cache.
	own := u.planDir.OtherPluginCache(fmt.Sprintf("%x", sha256.Sum256([]byte(call.Dir))))
	store, err := providers.Open(u.cache(), own)
	if err == nil {
		err = store.Offer(ctx, call.Dir, nil)
	}
	if err != nil {
		return engine.Relayed{}, failure.Wrap(err, "cannot prepare the plugin cache")
	}
	relayed, err := cli.Relay(ctx, call.Args)
	if relayed.Status == 0 {
		relayed.Stdout = nil // Terragrunt would log it all.
	}
	return relayed, err
}

// readOutputs reads the state that Sluice uses for the unit: the kept one, or its workspace's.
func (u *unit) readOutputs(ctx context.Context, cli *engine.CLI, call terragrunt.Call) (engine.Relayed, error) {
	def, err := u.stackIn(call.Unit(u.source.Dir()))
	if err != nil {
		return engine.Relayed{}, err
	}
	used, err := backend.Read(call.Dir)
	if err != nil {
		return engine.Relayed{}, err
	}
	if used.Local() {
		text, err := u.gate.storage.readKept(ctx, u.planned.Source.Repo, def)
		if err != nil {
			return engine.Relayed{}, err
		}
		if text != nil {
			defer os.Remove(u.planDir.StateForOutputs())
			if err := disk.WriteFile(u.planDir.StateForOutputs(), text); err != nil {
				return engine.Relayed{}, failure.Wrap(err, "cannot copy the local state of %s", def.Name)
			}
			return cli.Relay(ctx, slices.Insert(call.Args, 1, "-state="+u.planDir.StateForOutputs()))
		}
	}
	if def.Workspace != stack.DefaultWorkspace {
		// Reading a workspace that is missing would create it.
		if names, err := cli.Workspaces(ctx); err != nil || !slices.Contains(names, def.Workspace) {
			return engine.Relayed{Stdout: []byte("{}\n")}, err
		}
		if err := cli.Select(def.Workspace); err != nil {
			return engine.Relayed{}, err
		}
	}
	return cli.Relay(ctx, call.Args)
}

// stackIn returns the stack that a dependency on the directory means.
func (u *unit) stackIn(dir string) (stack.Definition, error) {
	own := u.planned.Stack
	if dir == u.source.Dir() {
		return own, nil
	}
	relative, _ := filepath.Rel(u.planDir.Checkout(), dir) // Both are absolute.
	stacks := slices.DeleteFunc(slices.Clone(u.planned.Upstream), func(def stack.Definition) bool { return def.Dir != relative })
	switch len(stacks) {
	case 0:
		return stack.Definition{Name: relative, Dir: relative, Workspace: stack.DefaultWorkspace}, nil
	case 1:
		return stacks[0], nil
	}
	for _, workspace := range []string{own.Workspace, stack.DefaultWorkspace} {
		if i := slices.IndexFunc(stacks, func(def stack.Definition) bool {
			return def.Workspace == workspace && (def.Tenant == "" || def.Tenant == own.Tenant)
		}); i >= 0 {
			return stacks[i], nil
		}
	}
	return own, failure.New("the dependency %s has several stacks, and none has this stack's workspace or the default one", relative)
}

// noteOutputs masks the sensitive ones, which an input would turn into plain values.
func (u *unit) noteOutputs(dir string, text []byte) {
	u.printed[dir] = text
	_, secrets := parseOutputs(text)
	u.log.Conceal(secrets...)
	u.secretVars = append(u.secretVars, secrets...)
}

// parseOutputs returns no outputs for text that it cannot read.
func parseOutputs(text []byte) (outputs terragrunt.Outputs, secrets []string) {
	var printed map[string]struct {
		Value     json.RawMessage `json:"value"`
		Sensitive bool            `json:"sensitive"`
	}
	if json.Unmarshal(text, &printed) != nil {
		return nil, nil
	}
	outputs = terragrunt.Outputs{}
	for name, output := range printed {
		outputs[name] = output.Value
		if output.Sensitive {
			secrets = append(secrets, variables.SecretsIn(output.Value)...)
		}
	}
	return outputs, secrets
}

// isNameless is true of a temporary directory, which does not tell whose outputs were read in it.
func (u *unit) isNameless(dir string) bool {
	return filepath.Dir(dir) == filepath.Join(u.source.Dir(), terragrunt.CacheDir)
}

// dependencies returns what Terragrunt has read of other units, also by way of a dependency's own config.
func (u *unit) dependencies() []planfile.Reading {
	var named, nameless []planfile.Reading
	for _, dir := range slices.Sorted(maps.Keys(u.printed)) {
		outputs, _ := parseOutputs(u.printed[dir])
		if u.isNameless(dir) {
			nameless = append(nameless, planfile.ReadingOf("", outputs))
			continue
		}
		relative, _ := filepath.Rel(u.planDir.Checkout(), dir) // Both are absolute.
		named = append(named, planfile.ReadingOf("the dependency "+relative, outputs))
	}
	slices.SortFunc(nameless, func(a, b planfile.Reading) int { return strings.Compare(fmt.Sprint(a.Outputs), fmt.Sprint(b.Outputs)) })
	for i := range nameless {
		nameless[i].Name = fmt.Sprintf("dependency %d of %d", i+1, len(nameless))
	}
	return append(named, nameless...)
}
