package jobwatch

import (
	"context"
	"errors"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/origin"
	"github.com/sluice/sluice/executor/internal/relay"
)

const vanishedSummary = "The job vanished before its end was seen"

var errVanished = errors.New(vanishedSummary + "\nThe provider reported no error, but the job no longer exists, so nobody knows whether it succeeded") //nolint:staticcheck // It is shown as a diagnostic.

// checker asks for each job right after its create, since the kubernetes
// provider takes a job that is deleted while it waits for one that has succeeded.
type checker struct {
	watch   *Watch
	changes []*tfjson.ResourceChange
	// jobs are the changes that run one.
	jobs    []*tfjson.ResourceChange
	doubted func(resourceType string, err error)
}

// Checker gives an observer that fails the create of a job that has vanished,
// and sees to the jobs of the relayed providers. Where a provider cannot say,
// its word that the create succeeded stands, and doubted is called.
func (w *Watch) Checker(changes []*tfjson.ResourceChange, relayed func(provider string) bool, doubted func(resourceType string, err error)) relay.Observer {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := checker{watch: w, changes: changes, doubted: doubted}
	for _, change := range changes {
		if w.runs(change.Address) && relayed(change.ProviderName) {
			c.jobs = append(c.jobs, change)
			w.byAddress[change.Address].checked = true
		}
	}
	return c
}

func (c checker) Watches(provider, resourceType string) bool {
	return slices.ContainsFunc(c.jobs, func(j *tfjson.ResourceChange) bool { return j.ProviderName == provider && j.Type == resourceType })
}

func (checker) Before(context.Context, *relay.Change) error { return nil }

func (c checker) After(ctx context.Context, change *relay.Change, reply relay.Reply) error {
	if !change.Prior.IsNull() || reply.Failed {
		return nil
	}
	candidates := origin.Candidates(c.changes, origin.Call{Provider: change.Provider, Type: change.Type, Prior: change.Prior, Planned: change.Planned})
	// What cannot be told from a job is checked like one.
	if len(candidates) > 0 && !slices.ContainsFunc(candidates, func(o origin.Object) bool { return c.watch.runs(o.Address) }) {
		return nil
	}
	if !namesNothing(reply.New) {
		exists, err := reply.Exists(ctx)
		if err != nil {
			c.doubted(change.Type, err)
		}
		if exists || err != nil {
			return nil //nolint:nilerr // A failed read is no reason to taint a job, which would then run again.
		}
	}
	if len(candidates) == 1 {
		c.watch.NoteVanished(candidates[0].Address)
	}
	return errVanished
}

// namesNothing goes by the plugin SDK's sign for an object that is gone.
func namesNothing(state cty.Value) bool {
	return state.IsNull() || state.Type().HasAttribute("id") && state.GetAttr("id").RawEquals(cty.StringVal(""))
}
