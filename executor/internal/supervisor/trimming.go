package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/stack"
)

// planTrimmed plans with schemas of only the types that the code names and that
// the state was last seen to hold. Reading the state first would cost a start of
// the engine, and could still miss an apply that ends just then. So it checks
// afterwards, and where the state had another type plans again with all.
func (r *run) planTrimmed(ctx context.Context, cli *engine.CLI, state initialized, options engine.PlanOptions) (engine.Planned, error) {
	if len(r.relayed.Packages) == 0 || state.words == nil {
		return cli.Plan(ctx, options)
	}
	seen, _ := disk.ReadJSON[[]string](r.seenTypesFile(state.ID)) // Only a second plan depends on it.
	r.offerTypes(slices.Concat(slices.Collect(maps.Keys(state.words)), seen))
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
	if slices.ContainsFunc(stored, r.relay.Withheld) || readErr != nil && err == nil {
		r.log.Printf("the state has types that the code does not name; disregard the plan above, which is made again")
		r.offerTypes(nil)
		if err := os.RemoveAll(options.Out); err != nil {
			return planned, err
		}
		planned, err = cli.Plan(ctx, options)
	}
	if err == nil {
		for _, change := range planned.JSON.ResourceChanges {
			stored = append(stored, change.Type)
		}
		r.rememberTypes(state.ID, seen, stored)
	}
	return planned, err
}

// offerTypes trims the schemas to these names, or for none not at all.
func (r *run) offerTypes(names []string) {
	var types relay.Types
	if len(names) > 0 {
		types = relay.Types{}
	}
	for _, name := range names {
		types[name] = true
	}
	r.relay.Offer(types)
	r.relayed.Types = names
}

func (r *run) seenTypesFile(state stack.StateID) string {
	return filepath.Join(r.DataDir, "cache", "types", fmt.Sprintf("%x", sha256.Sum256([]byte(state))))
}

func (r *run) rememberTypes(state stack.StateID, seen, more []string) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(seen, more))))
	if file := r.seenTypesFile(state); !slices.Equal(all, seen) {
		write := func() error { return errors.Join(disk.MakeDir(filepath.Dir(file)), disk.WriteJSON(file, all)) }
		if err := sandbox.Outside(write); err != nil {
			r.log.Printf("cannot note the state's types: %v", err)
		}
	}
}
