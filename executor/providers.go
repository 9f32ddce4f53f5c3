package executor

import (
	"context"
	"errors"
	"os"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/engine"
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
	if s.config = config; !config.Needed {
		return nil, nil
	}
	var installErr error
	binary := cli.Binary()
	selected, err := s.store.Select(ctx, s.dir, r.Spec.Source.Repo+" "+string(binary.Engine)+" "+binary.Version, config, func() error {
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
	var getErr error
	err := module.Fetcher{Cache: r.cache(), Repo: r.Spec.Source.Repo, Engine: cli.Binary().Engine, Dir: dir, Get: func() error {
		getErr = cli.Get(ctx)
		return getErr
	}}.Fetch(ctx)
	if err != nil && getErr == nil && ctx.Err() == nil {
		return failure.Wrap(cache.Explain(err), "cannot store the modules")
	}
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
