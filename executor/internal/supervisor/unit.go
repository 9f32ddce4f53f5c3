package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/runspec"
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

// handover is a call for the unit itself, whose environment this process has taken on.
type handover struct {
	call terragrunt.Call
	cli  *engine.CLI
	// dir is Terragrunt's working directory.
	dir checkout.Stack
}

// steps are what Sluice does in the engine's place.
type steps struct {
	// args are Terragrunt's command, with the marker.
	args []string
	// init is done at most once, and before main.
	init, main func(handover) error
}

func (r *run) newUnit(planned runspec.Spec, source checkout.Stack, program terragrunt.Program, cli *engine.CLI) *unit {
	r.stage.exposed = true
	return &unit{
		run: r, planned: planned, source: source, program: program, engine: cli,
		environ: os.Environ(), printed: map[string][]byte{},
	}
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
	setup, err := u.setup(func(call terragrunt.Call) (terragrunt.Answer, error) { return u.relay(ctx, call) })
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
func (u *unit) drive(ctx context.Context, s steps) (done bool, err error) {
	// Older versions read some dependencies in a new directory each time.
	maps.DeleteFunc(u.printed, func(dir string, _ []byte) bool { return u.isNameless(dir) })
	var (
		initialized, attempted bool
		stepErr                error
	)
	setup, err := u.setup(func(call terragrunt.Call) (terragrunt.Answer, error) {
		var step func(handover) error
		switch isInit := call.Command() == "init" && call.Unit(u.source.Dir()) == u.source.Dir(); {
		case !isInit && !call.Marked():
			return u.relay(ctx, call)
		case stepErr != nil: // A rule of the unit's retries or ignores the failure.
			return terragrunt.Answer{}, stepErr
		case isInit && initialized:
			return terragrunt.Answer{}, nil
		case isInit:
			initialized, step = true, s.init
		case call.Unit(u.source.Dir()) != u.source.Dir():
			return terragrunt.Answer{}, failure.New("Terragrunt works outside the unit's directory; remove download_dir from the unit")
		case attempted:
			return terragrunt.Answer{}, failure.New("Terragrunt asked for a second %s", s.args[0])
		default:
			attempted, step = true, s.main
		}
		stepErr = u.takeOver(ctx, call, step)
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

func (u *unit) takeOver(ctx context.Context, call terragrunt.Call, step func(handover) error) error {
	cli, err := u.enter(call)
	if err != nil {
		return err
	}
	// The engine is never given this variable, and would use another state than the unit means.
	if name := os.Getenv("TF_WORKSPACE"); name != "" && name != u.planned.Stack.Workspace {
		return failure.New("the unit sets TF_WORKSPACE; give the stack that workspace in sluice.yaml")
	}
	dir, err := u.source.Below(call.Dir)
	if err != nil {
		return err
	}
	if err := errors.Join(u.restoreRewritten(), u.reinstallProviders(ctx, cli)); err != nil {
		return err
	}
	return step(handover{call: call, cli: cli, dir: dir})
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

// rebase makes paths from the unit's directory into paths from the working directory.
func (u *unit) rebase(h handover, paths []string) []string {
	up, _ := filepath.Rel(h.dir.Dir(), u.source.Dir()) // Both are absolute.
	var rebased []string
	for _, path := range paths {
		rebased = append(rebased, up+"/"+path)
	}
	return rebased
}
