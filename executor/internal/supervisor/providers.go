package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/executor/internal/providers"
)

// supply is how a plan's directory gets its providers.
type supply struct {
	dir string
	// store is nil for a stack that brings providers of its own.
	store     *providers.Store
	committed providers.Lock
	config    providers.Config
	// plain is why the relay is not used, or empty if it is.
	plain string
}

func (r *run) cache() *cache.Cache { return cache.For(r.DataDir, r.planDir.Work()) }

// cacheScope goes into the name of each entry that the run could sway. While it is
// empty, such an entry follows from its name and the server's settings alone. Later
// the run shares only with those of its own commit, which have the same code.
func (r *run) cacheScope() string {
	if r.stage.exposed {
		return r.Spec.Source.Repo + " " + r.Spec.Source.Commit
	}
	return ""
}

// schemaScope is cacheScope for a provider's schemas. The providers that were started before it could answer in its place.
func (r *run) schemaScope(before []providers.Package) string {
	return fmt.Sprint(r.cacheScope(), before)
}

// supplyProviders comes before init. It has the providers selected and stored,
// and then either relayed or linked to where init finds them.
func (r *run) supplyProviders(ctx context.Context, cli *engine.CLI, dir string) (*supply, error) {
	store, err := providers.Open(r.cache(), r.dir.PluginCache())
	if err != nil {
		return nil, failure.Wrap(cache.Explain(err), "cannot prepare the plugin cache")
	}
	s := &supply{dir: dir, committed: providers.ReadLock(dir), plain: r.whyNoRelay(cli)}
	if reason := providers.WhyPrivate(dir); reason != "" {
		s.plain, r.ownProviders = reason, true
		return s, nil
	}
	s.store = store
	if def := r.Spec.Stack; def.Terragrunt || def.Workflow != nil {
		store.Expose()
	}

	selected, err := r.selectProviders(ctx, cli, s)
	// A provider is code that the repository has chosen.
	store.Expose()
	// So is a backend's helper, which the init that follows can start.
	defer func() { r.stage.exposed = true }()
	if err != nil || s.store == nil {
		return s, err
	}
	if err := r.relayOrGoPlain(ctx, s, selected); err != nil {
		return nil, err
	}
	if err := store.Offer(ctx, dir, selected); err != nil {
		return nil, failure.Wrap(cache.Explain(err), "cannot link the providers")
	}
	return s, nil
}

func (r *run) selectProviders(ctx context.Context, cli *engine.CLI, s *supply) ([]providers.Package, error) {
	config, err := providers.ReadConfig(s.dir)
	if errors.Is(err, providers.ErrNotFetched) {
		if err := r.fetchModules(ctx, cli, s.dir); err != nil {
			return nil, err
		}
		config, err = providers.ReadConfig(s.dir)
	}
	if err != nil {
		// The engine has the last word on code, and says it better.
		s.plain = "Sluice cannot read the code: " + err.Error()
		return nil, nil //nolint:nilerr // The run goes on the plain way.
	}
	if config.InitRunsCode {
		r.stage.exposed = true
		s.store.Expose()
	}
	if s.config = config; !config.Needed {
		return nil, nil
	}
	var installErr error
	binary, scope := cli.Binary(), r.cacheScope()
	if config.Irregular {
		scope = r.Spec.Source.Commit
	}
	selected, err := s.store.Select(ctx, s.dir, fmt.Sprintf("%q %q %s %s", r.Spec.Source.Repo, scope, binary.Engine, binary.Version), config, func() error {
		installErr = cli.InstallProviders(ctx)
		return installErr
	})
	switch {
	case errors.Is(err, providers.ErrBypassed):
		s.plain, s.store = err.Error(), nil
		return nil, nil
	case err != nil && installErr == nil && ctx.Err() == nil:
		return nil, failure.Wrap(cache.Explain(err), "cannot store the providers")
	}
	return selected, err
}

func (r *run) fetchModules(ctx context.Context, cli *engine.CLI, dir string) error {
	err := module.Restorer{
		Cache: r.cache(), Repo: r.Spec.Source.Repo, Scope: r.cacheScope(), Engine: cli.Binary().Engine, Dir: dir,
		Spare: filepath.Join(r.temp, "module"), Get: func(spare string) error { return r.getAlone(ctx, cli, spare) },
	}.Restore(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), failure.Wrap(cache.Explain(err), "cannot store the modules"))
	}
	return cli.Get(ctx)
}

// getAlone fetches the modules of a directory that is not the stack's. The stack's own get reports what fails.
func (r *run) getAlone(ctx context.Context, cli *engine.CLI, dir string) (err error) {
	environ := os.Environ()
	defer func() { err = errors.Join(err, environment.Replace(environ)) }()
	bare, err := cli.With(engine.Setup{Dir: dir, Log: r.log, StopGrace: r.StopGrace})
	// These can name the stack's files and variables.
	if err := errors.Join(err, os.Unsetenv("TF_CLI_ARGS"), os.Unsetenv("TF_CLI_ARGS_get"), os.Unsetenv("TF_ENCRYPTION")); err != nil {
		return err
	}
	_, err = bare.Relay(ctx, []string{"get"})
	return err
}

// adoptProviders comes after the last init, which may have installed providers
// that only the state still needs.
func (r *run) adoptProviders(ctx context.Context, s *supply) error {
	// Any engine that the stack's own code starts would write through the links in there.
	if err := os.Unsetenv(providers.CacheVariable); err != nil {
		return err
	}
	var installed []providers.Package
	if s.store != nil {
		err := s.store.Adopt(ctx, s.dir, s.committed)
		if err == nil {
			installed, err = s.store.Installed(s.dir)
		}
		if err != nil && !errors.Is(err, providers.ErrBypassed) {
			return failure.Wrap(cache.Explain(err), "cannot store the providers")
		}
	}
	if err := r.relayOrGoPlain(ctx, s, installed); err != nil {
		return err
	}
	switch {
	case s.plain != "" && (s.config.Needed || len(installed) > 0 || s.store == nil || s.config.Words == nil):
		r.log.Printf("not using the provider relay: %s", s.plain)
	case s.plain == "" && len(installed) > 0:
		return providers.Uninstall(s.dir)
	}
	return nil
}
