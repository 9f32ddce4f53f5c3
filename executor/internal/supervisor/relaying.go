package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

const reattachVariable = "TF_REATTACH_PROVIDERS"

// relayRecord is what an apply needs to relay its plan's providers.
type relayRecord struct {
	Packages []providers.Package `json:"packages,omitempty"`
	// Types are the words that the schemas were trimmed to; none means all types.
	Types []string `json:"types,omitempty"`
}

func (r *run) whyNoRelay(cli *engine.CLI) string {
	switch w := r.Spec.Stack.Workflow; {
	case r.NoRelay:
		return "it is off for this server"
	case r.Spec.Stack.NoRelay:
		return "it is off for this stack"
	case r.Spec.Stack.Terragrunt:
		return "Terragrunt runs the engine for its own ends too"
	case r.Spec.Op == runspec.Plan && w != nil && (!hasStep(w.Plan, stack.StepPlan) || appliesByScript(w)):
		return "the workflow plans or applies with commands of its own"
	case !cli.CanReattach():
		return "it takes Terraform 1.0 or later"
	case os.Getenv(reattachVariable) != "":
		return reattachVariable + " is set already"
	}
	return ""
}

// relayOrGoPlain leaves to the engine the providers that cannot be relayed.
func (r *run) relayOrGoPlain(ctx context.Context, s *supply, packages []providers.Package) error {
	if s.plain != "" {
		return nil
	}
	err := r.relayProviders(ctx, s.store, s.dir, packages)
	if err != nil && ctx.Err() == nil {
		s.plain, err = err.Error(), nil
	}
	return err
}

// relayProviders serves packages to every later command, or fails and serves none of them.
func (r *run) relayProviders(ctx context.Context, store *providers.Store, dir string, packages []providers.Package) (err error) {
	if len(packages) == 0 {
		return nil
	}
	if r.relay == nil {
		// An engine that a provider starts would write through the links in that cache.
		environ := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, providers.CacheVariable+"=") })
		host := relay.Host{Dir: dir, Temp: r.temp, Environ: environ, Learn: r.log.Masker().Learn, Report: func(text string) { r.log.Printf("%s", text) }}
		if r.relay, err = relay.New(host); err != nil {
			return err
		}
	}
	programs, schemas := make([]string, len(packages)), make([]string, len(packages))
	for i, p := range packages {
		if programs[i], err = store.Program(p); err != nil {
			return err
		}
		schemas[i], err = r.cache().Get(ctx, schemaEntry(p, r.schemaScope(packages[:i])), func(entry string) error {
			return r.relay.FetchSchemas(ctx, p.Address, programs[i], entry)
		})
		if err != nil {
			return err
		}
	}
	for i, p := range packages {
		if err := r.relay.Add(p.Address, programs[i], schemas[i]); err != nil {
			return err
		}
		r.log.Printf("relaying %s %s", p.Address, p.Version)
	}
	r.relayed.Packages = append(r.relayed.Packages, packages...)
	return os.Setenv(reattachVariable, r.relay.Reattach())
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
func (r *run) resumeRelay(ctx context.Context, dir string, record relayRecord) error {
	if len(record.Packages) == 0 {
		return nil
	}
	store := providers.Shared(r.cache())
	if whole, err := store.Keep(ctx, record.Packages); !whole {
		return failure.Wrap(err, "a provider that made the plan is damaged or gone; plan again")
	}
	if err := r.relayProviders(ctx, store, dir, record.Packages); err != nil {
		return failure.Wrap(err, "cannot start the provider relay, so nothing was applied")
	}
	r.offerTypes(record.Types)
	return r.hideRelayFromProvisioners()
}

// hideRelayFromProvisioners keeps an engine that a provisioner starts, for some
// other configuration, from being handed this run's providers.
func (r *run) hideRelayFromProvisioners() error {
	dir, path := filepath.Join(r.planDir.Work(), "bin"), os.Getenv("PATH")
	errs := []error{os.MkdirAll(dir, 0o700)}
	for _, name := range []string{"terraform", "tofu", "terragrunt"} {
		if program, err := exec.LookPath(name); err == nil {
			script := fmt.Sprintf("#!/bin/sh\nunset %s\nexec '%s' \"$@\"\n", reattachVariable, strings.ReplaceAll(program, "'", `'"'"'`))
			errs = append(errs, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o700))
		}
	}
	return errors.Join(append(errs, os.Setenv("PATH", dir+string(os.PathListSeparator)+path))...)
}

func (r *run) endProviders() {
	if r.relay != nil {
		r.relay.EndProviders()
	}
}

func (r *run) closeRelay() {
	if r.relay != nil {
		if err := r.relay.Close(); err != nil {
			r.log.Printf("cannot remove the relay's sockets: %v", err)
		}
	}
}
