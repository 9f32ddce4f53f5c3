package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// providerSet gets the run's providers from the store, and relays them where it can.
type providerSet struct {
	*run
	// relay is nil until a provider is relayed.
	relay   *relay.Relay
	relayed relayRecord
	// staleRelay is set once the relay's providers would lack a variable.
	staleRelay bool
	// ownProviders is set for a stack that brings providers of its own.
	ownProviders bool
}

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

// cacheScope goes into the name of each entry that the run could sway. While it is
// empty, such an entry follows from its name and the server's settings alone. Later
// the run shares only with those of its own commit, which have the same code.
func (ps *providerSet) cacheScope() string {
	if ps.exposed {
		return ps.Spec.Source.Repo + " " + ps.Spec.Source.Commit
	}
	return ""
}

// schemaScope is cacheScope for a provider's schemas. The providers that were started before it could answer in its place.
func (ps *providerSet) schemaScope(before []providers.Package) string {
	return fmt.Sprint(ps.cacheScope(), before)
}

// supplyProviders comes before init. It has the providers selected and stored,
// and then either relayed or linked to where init finds them.
func (ps *providerSet) supplyProviders(ctx context.Context, cli *engine.CLI, dir string) (*supply, error) {
	store, err := providers.Open(ps.cache(), ps.dir.PluginCache())
	if err != nil {
		return nil, failure.Wrap(cache.Explain(err), "cannot prepare the plugin cache")
	}
	s := &supply{dir: dir, committed: providers.ReadLock(dir), plain: ps.whyNoRelay(cli)}
	if reason := providers.WhyPrivate(dir); reason != "" {
		s.plain, ps.ownProviders = reason, true
		return s, nil
	}
	s.store = store
	if def := ps.Spec.Stack; def.Terragrunt || def.Workflow != nil {
		store.Expose()
	}

	selected, err := ps.selectProviders(ctx, cli, s)
	// A provider is code that the repository has chosen.
	store.Expose()
	// So is a backend's helper, which the init that follows can start.
	defer func() { ps.exposed = true }()
	if err != nil || s.store == nil {
		return s, err
	}
	if err := ps.relayOrGoPlain(ctx, s, selected); err != nil {
		return nil, err
	}
	if err := store.Offer(ctx, dir, selected); err != nil {
		return nil, failure.Wrap(cache.Explain(err), "cannot link the providers")
	}
	return s, nil
}

func (ps *providerSet) selectProviders(ctx context.Context, cli *engine.CLI, s *supply) ([]providers.Package, error) {
	config, err := providers.ReadConfig(s.dir)
	if errors.Is(err, providers.ErrNotFetched) {
		if err := ps.fetchModules(ctx, cli, s.dir); err != nil {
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
		ps.exposed = true
		s.store.Expose()
	}
	if s.config = config; !config.Needed {
		return nil, nil
	}
	var installErr error
	binary, scope := cli.Binary(), ps.cacheScope()
	if config.Irregular {
		scope = ps.Spec.Source.Commit
	}
	selected, err := s.store.Select(ctx, s.dir, fmt.Sprintf("%q %q %s %s", ps.Spec.Source.Repo, scope, binary.Engine, binary.Version), config, func() error {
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

func (ps *providerSet) fetchModules(ctx context.Context, cli *engine.CLI, dir string) error {
	err := module.Restorer{
		Cache: ps.cache(), Repo: ps.Spec.Source.Repo, Scope: ps.cacheScope(), Engine: cli.Binary().Engine, Dir: dir,
		Spare: filepath.Join(ps.temp, "module"), Get: func(spare string) error { return ps.getAlone(ctx, cli, spare) },
	}.Restore(ctx)
	if err != nil {
		return cmp.Or(context.Cause(ctx), failure.Wrap(cache.Explain(err), "cannot store the modules"))
	}
	return cli.Get(ctx)
}

// getAlone fetches the modules of a directory that is not the stack's. The stack's own get reports what fails.
func (ps *providerSet) getAlone(ctx context.Context, cli *engine.CLI, dir string) error {
	bare, err := cli.With(engine.Setup{Dir: dir, Log: ps.log, StopGrace: ps.StopGrace})
	if err != nil {
		return err
	}
	// These can name the stack's files and variables.
	_, err = bare.RelayIn(ctx, environment.Without(os.Environ(), "TF_CLI_ARGS", "TF_CLI_ARGS_get", "TF_ENCRYPTION"), []string{"get"})
	return err
}

// adoptProviders comes after the last init, which may have installed providers
// that only the state still needs.
func (ps *providerSet) adoptProviders(ctx context.Context, s *supply) error {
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
	if err := ps.relayOrGoPlain(ctx, s, installed); err != nil {
		return err
	}
	switch {
	case s.plain != "" && (s.config.Needed || len(installed) > 0 || s.store == nil || s.config.Words == nil):
		ps.log.Printf("not using the provider relay: %s", s.plain)
	case s.plain == "" && len(installed) > 0:
		return providers.Uninstall(s.dir)
	}
	return nil
}

const reattachVariable = "TF_REATTACH_PROVIDERS"

// relayRecord is what an apply needs to relay its plan's providers.
type relayRecord struct {
	Packages []providers.Package `json:"packages,omitempty"`
	// Types are the words that the schemas were trimmed to; none means all types.
	Types []string `json:"types,omitempty"`
}

func (ps *providerSet) whyNoRelay(cli *engine.CLI) string {
	switch w := ps.Spec.Stack.Workflow; {
	case ps.NoRelay:
		return "it is off for this server"
	case ps.Spec.Stack.NoRelay:
		return "it is off for this stack"
	case ps.Spec.Stack.Terragrunt:
		return "Terragrunt runs the engine for its own ends too"
	case ps.Spec.Op == runspec.Plan && w != nil && (!hasStep(w.Plan, stack.StepPlan) || appliesByScript(w)):
		return "the workflow plans or applies with commands of its own"
	case !cli.CanReattach():
		return "it takes Terraform 1.0 or later"
	case os.Getenv(reattachVariable) != "":
		return reattachVariable + " is set already"
	}
	return ""
}

// relayOrGoPlain leaves to the engine the providers that cannot be relayed.
func (ps *providerSet) relayOrGoPlain(ctx context.Context, s *supply, packages []providers.Package) error {
	if s.plain != "" {
		return nil
	}
	err := ps.relayProviders(ctx, s.store, s.dir, packages)
	if err != nil && ctx.Err() == nil {
		s.plain, err = err.Error(), nil
	}
	return err
}

// relayProviders serves packages to every later command, or fails and serves none of them.
func (ps *providerSet) relayProviders(ctx context.Context, store *providers.Store, dir string, packages []providers.Package) (err error) {
	if len(packages) == 0 {
		return nil
	}
	if ps.relay == nil {
		// An engine that a provider starts would write through the links in that cache.
		environ := environment.Without(os.Environ(), providers.CacheVariable)
		host := relay.Host{Dir: dir, Temp: ps.temp, Environ: environ, Learn: ps.log.Masker().Learn, Report: func(text string) { ps.log.Printf("%s", text) }}
		if ps.relay, err = relay.New(host); err != nil {
			return err
		}
	}
	programs, schemas := make([]string, len(packages)), make([]string, len(packages))
	for i, p := range packages {
		if programs[i], err = store.Program(p); err != nil {
			return err
		}
		schemas[i], err = ps.cache().Get(ctx, schemaEntry(p, ps.schemaScope(packages[:i])), func(entry string) error {
			return ps.relay.FetchSchemas(ctx, p.Address, programs[i], entry)
		})
		if err != nil {
			return err
		}
	}
	for i, p := range packages {
		if err := ps.relay.Add(p.Address, programs[i], schemas[i]); err != nil {
			return err
		}
		ps.log.Printf("relaying %s %s", p.Address, p.Version)
	}
	ps.relayed.Packages = append(ps.relayed.Packages, packages...)
	return os.Setenv(reattachVariable, ps.relay.Reattach())
}

var enginesOwn = regexp.MustCompile(`^TF_(VAR_|CLI_ARGS|PLUGIN_CACHE_DIR$|REATTACH_PROVIDERS$)`)

// schemaEntry goes by the package, its scope, and by which variables are set: the plugin
// SDK calls a required setting optional when the environment gives its
// default, and some providers have switches for the schema of their next release.
func schemaEntry(p providers.Package, scope string) string {
	var names []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		switch _, notSwitch := strconv.ParseBool(value); {
		case value == "" || enginesOwn.MatchString(name):
		case notSwitch == nil:
			names = append(names, entry)
		default:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return filepath.Join("schemas", fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", p.Hash, scope, names))))
}

// resumeRelay gives an apply the very providers that its plan had.
func (ps *providerSet) resumeRelay(ctx context.Context, dir string, record relayRecord) error {
	if len(record.Packages) == 0 {
		return nil
	}
	store := providers.Shared(ps.cache())
	if whole, err := store.Keep(ctx, record.Packages); !whole {
		return failure.Wrap(err, "a provider that made the plan is damaged or gone; plan again")
	}
	if err := ps.relayProviders(ctx, store, dir, record.Packages); err != nil {
		return failure.Wrap(err, "cannot start the provider relay, so nothing was applied")
	}
	ps.offerTypes(record.Types)
	return ps.hideRelayFromProvisioners()
}

// hideRelayFromProvisioners keeps an engine that a provisioner starts, for some
// other configuration, from being handed this run's providers.
func (ps *providerSet) hideRelayFromProvisioners() error {
	dir, path := filepath.Join(ps.planDir.Work(), "bin"), os.Getenv("PATH")
	errs := []error{os.MkdirAll(dir, 0o700)}
	for _, name := range []string{"terraform", "tofu", "terragrunt"} {
		if program, err := exec.LookPath(name); err == nil {
			script := fmt.Sprintf("#!/bin/sh\nunset %s\nexec '%s' \"$@\"\n", reattachVariable, strings.ReplaceAll(program, "'", `'"'"'`))
			errs = append(errs, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
		}
	}
	return errors.Join(append(errs, os.Setenv("PATH", dir+string(os.PathListSeparator)+path))...)
}

func (ps *providerSet) endProviders() {
	if ps.relay != nil {
		ps.relay.EndProviders()
	}
}

func (ps *providerSet) closeRelay() {
	if ps.relay != nil {
		if err := ps.relay.Close(); err != nil {
			ps.log.Printf("cannot remove the relay's sockets: %v", err)
		}
	}
}

// refreshRelay starts the relay anew if it is stale: its providers get the environment of its start.
func (ps *providerSet) refreshRelay(ctx context.Context, dir string) error {
	stale, record := ps.staleRelay, ps.relayed
	ps.staleRelay = false
	if !stale || ps.relay == nil {
		return nil
	}
	if err := ps.dropRelay(); err != nil {
		return err
	}
	return ps.relayForSteps(ctx, dir, record)
}

func (ps *providerSet) relayForSteps(ctx context.Context, dir string, record relayRecord) error {
	store := providers.Shared(ps.cache())
	if whole, err := store.Keep(ctx, record.Packages); !whole {
		return failure.Wrap(err, "a provider of the stack is damaged or gone; plan again")
	}
	if err := ps.relayProviders(ctx, store, dir, record.Packages); err != nil {
		return failure.Wrap(err, "cannot start the provider relay")
	}
	return nil
}

func (ps *providerSet) dropRelay() error {
	if ps.relay == nil {
		return nil
	}
	ps.closeRelay()
	ps.relay, ps.relayed = nil, relayRecord{}
	return os.Unsetenv(reattachVariable)
}

// planTrimmed plans with schemas of only the types that the code names and that
// the state was last seen to hold. Reading the state first would cost a start of
// the engine, and could still miss an apply that ends just then. So it checks
// afterwards, and where the state had another type plans again with all.
func (ps *providerSet) planTrimmed(ctx context.Context, cli *engine.CLI, state initialized, options engine.PlanOptions) (engine.Planned, error) {
	if len(ps.relayed.Packages) == 0 || state.words == nil {
		return cli.Plan(ctx, options)
	}
	seen, _ := disk.ReadJSON[[]string](ps.seenTypesFile(state.ID)) // Only a second plan depends on it.
	ps.offerTypes(slices.Concat(slices.Collect(maps.Keys(state.words)), seen))
	planned, err := cli.Plan(ctx, options)
	if ctx.Err() != nil {
		return planned, err
	}
	stored, readErr := providers.PlannedStateTypes(options.Out)
	if readErr != nil {
		// The plan failed, or is encrypted.
		text, pullErr := cli.PullState(ctx)
		stored, readErr = providers.StateTypes(text)
		readErr = errors.Join(pullErr, readErr)
	}
	if slices.ContainsFunc(stored, ps.relay.Withheld) || readErr != nil && err == nil {
		ps.log.Printf("the state has types that the code does not name; disregard the plan above, which is made again")
		ps.offerTypes(nil)
		if err := os.RemoveAll(options.Out); err != nil {
			return planned, err
		}
		planned, err = cli.Plan(ctx, options)
	}
	if err == nil {
		for _, change := range planned.JSON.ResourceChanges {
			stored = append(stored, change.Type)
		}
		ps.rememberTypes(state.ID, seen, stored)
	}
	return planned, err
}

// offerTypes trims the schemas to these names, or for none not at all.
func (ps *providerSet) offerTypes(names []string) {
	var types relay.Types
	if len(names) > 0 {
		types = relay.Types{}
	}
	for _, name := range names {
		types[name] = true
	}
	ps.relay.Offer(types)
	ps.relayed.Types = names
}

func (ps *providerSet) seenTypesFile(state stack.StateID) string {
	return filepath.Join(ps.DataDir, "cache", "types", fmt.Sprintf("%x", sha256.Sum256([]byte(state))))
}

func (ps *providerSet) rememberTypes(state stack.StateID, seen, more []string) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(seen, more))))
	if file := ps.seenTypesFile(state); !slices.Equal(all, seen) {
		write := func() error { return errors.Join(disk.MakeDir(filepath.Dir(file)), disk.WriteJSON(file, all)) }
		if err := sandbox.Outside(write); err != nil {
			ps.log.Printf("cannot note the state's types: %v", err)
		}
	}
}
