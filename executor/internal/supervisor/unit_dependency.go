package supervisor

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/stack"
)

// relay answers the calls that Terragrunt makes for its own ends, most of them
// to read a dependency's outputs.
func (u *unit) relay(ctx context.Context, call terragrunt.Call) (terragrunt.Answer, error) {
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
		text, err := u.readKept(ctx, u.planned.Source.Repo, def)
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
