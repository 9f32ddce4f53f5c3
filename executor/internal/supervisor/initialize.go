package supervisor

import (
	"context"
	"slices"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// stateRecord says which state a plan was made on.
type stateRecord struct {
	ID stack.StateID `json:"id"`
	// Workspace is the one in use, which a backend that has only one chooses itself.
	Workspace string `json:"workspace"`
	Route     string `json:"route"`
	// Local is nil for a remote backend.
	Local *localstate.Copy `json:"local,omitempty"`
}

// localPath is the file of a local state's copy, if there is one.
func (s stateRecord) localPath() string {
	if s.Local == nil {
		return ""
	}
	return s.Local.Path
}

type initialized struct {
	stateRecord
	backend stack.Backend
	// absent is set when the workspace does not exist, and the run may not create it.
	absent bool
	// words are all those of the code, or nil if they are not known.
	words relay.Types
	// plain is why the relay is not used, or empty if it is.
	plain string
}

// initialize leaves the directory ready to plan the stack's workspace.
func (r *run) initialize(ctx context.Context, cli *engine.CLI, source checkout.Stack, config engine.BackendConfig) (initialized, error) {
	r.clock.enter("init")
	def := r.Spec.Stack
	supplied, err := r.supplyProviders(ctx, cli, source.Dir())
	if err != nil {
		return initialized{}, err
	}
	if err := cli.Init(ctx, config, def.Workspace); err != nil {
		return initialized{}, err
	}
	state, err := r.openState(ctx, cli, source, config)
	if err != nil {
		return initialized{}, err
	}
	err = r.adoptProviders(ctx, supplied)
	state.words, state.plain = supplied.config.Words, supplied.plain
	return state, err
}

// openState finds the state of an initialized directory, and readies its workspace.
func (r *run) openState(ctx context.Context, cli *engine.CLI, source checkout.Stack, config engine.BackendConfig) (initialized, error) {
	def := r.Spec.Stack
	used, err := backend.Read(source.Dir())
	if err != nil {
		return initialized{}, err
	}
	r.concealSettings(used.Settings)

	state := initialized{backend: used, stateRecord: stateRecord{Workspace: def.Workspace, Route: backend.Route(used)}}
	if def.Workspace == stack.DefaultWorkspace {
		state.Workspace = cli.Selected()
	}
	state.ID = identify(r.Spec, state.Workspace, used)
	r.result.State, r.result.LocalState = state.ID, used.Local()

	kept, err := r.kept(r.Spec.Source.Repo, def)
	if err != nil {
		return state, err
	}
	if used.Local() {
		state.Local, err = r.openLocal(ctx, cli, source, config, used, kept)
	} else if err = kept.CheckNotStranded(ctx); err == nil {
		state.absent, err = r.openWorkspace(ctx, cli)
	}
	return state, err
}

func backendConfig(def stack.Definition) engine.BackendConfig {
	return engine.BackendConfig{Files: def.BackendConfigFiles, Settings: slices.Clone(def.BackendConfig)}
}

func identify(spec runspec.Spec, workspace string, used stack.Backend) stack.StateID {
	def := spec.Stack
	def.Workspace = workspace
	return stack.Identify(spec.Source.Repo, def, used)
}

// isSameState reports whether the directory and this process's environment still lead to the state.
func (r *run) isSameState(cli *engine.CLI, dir checkout.Stack, planned runspec.Spec, state stateRecord) (bool, error) {
	used, err := backend.Read(dir.Dir())
	if err != nil {
		return false, err
	}
	r.concealSettings(used.Settings)
	return cli.Selected() == state.Workspace && identify(planned, state.Workspace, used) == state.ID && backend.Route(used) == state.Route, nil
}

// openLocal gives the engine a copy of the stack's local state.
func (r *run) openLocal(ctx context.Context, cli *engine.CLI, source checkout.Stack, config engine.BackendConfig, used stack.Backend, kept localstate.Kept) (*localstate.Copy, error) {
	def := r.Spec.Stack
	staged, err := kept.Stage(ctx, source, used, def.Workspace, r.dir.StateCopies())
	if err == nil {
		err = r.checkLocalWorkspace(kept, staged, localWorkspaces(kept, source, used))
	}
	if err == nil {
		err = cli.Select(def.Workspace)
	}
	switch {
	case err != nil:
	case len(staged.Relocation) > 0:
		r.warn("The local backend's path is outside the repository, so Sluice does not use it.")
		config.Settings = append(config.Settings, staged.Relocation...)
		err = cli.Reconfigure(ctx, config)
	case staged.LacksProviders:
		err = cli.Init(ctx, config, def.Workspace)
	}
	return &staged.Copy, err
}
