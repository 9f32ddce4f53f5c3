package journal

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/origin"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/sensitive"
)

// catalog has the plan's values, which stay out of the journal. It never changes.
type catalog struct {
	// models has the first of each set of steps that are alike.
	models map[kind][]*tfjson.ResourceChange
	likes  map[model]int
	// changes goes by the index of the step, and creates by its address.
	changes []*tfjson.Change
	creates map[string]*tfjson.Change
	// replacing has the creates that are half of a replacement, with true if they depend on a secret that the apply makes.
	replacing map[*tfjson.Change]bool
}

type kind struct {
	provider, resourceType string
	action                 tfjson.Action
}

type model struct {
	origin.Object
	action tfjson.Action
}

func stepsOf(setup Setup) ([]plannedStep, catalog) {
	var (
		steps  []plannedStep
		stored map[string]string
	)
	c := catalog{models: map[kind][]*tfjson.ResourceChange{}, likes: map[model]int{}, creates: map[string]*tfjson.Change{}}
	c.replacing = map[*tfjson.Change]bool{}
	makesSecrets := map[string]bool{}
	for _, planned := range setup.Plan.Changes {
		if sensitive.Pending(planned.Change) {
			makesSecrets[instanceKey.ReplaceAllString(planned.Address, "")] = true
		}
	}
	firsts := map[[sha256.Size]byte]int{}
	for _, planned := range setup.Plan.Changes {
		if planned.Provider == "" {
			if stored == nil {
				stored = storedProviders(setup.Header.Base)
			}
			planned.Provider = cmp.Or(stored[inModule(planned.Module, planned.Type+"."+planned.Name)], providerAddress(planned.Source, ""))
		}
		actions := planned.Change.Actions
		for _, action := range actions {
			if !isStep(action) {
				continue
			}
			s := plannedStep{
				Resource: planned.Resource, Shown: setup.Masker.Mask(planned.Address), Action: action, Deposed: planned.Deposed,
				Replaces: len(actions) > 1, CreateFirst: len(actions) > 1 && actions[0] == tfjson.ActionCreate,
				Relayed: slices.Contains(setup.Relayed, planned.Source), Provisions: planned.Provisions && action == tfjson.ActionCreate,
			}
			change := half(*planned.Change, action)
			s.PriorID, _ = follow(change.Before, "id").(string)
			if action == tfjson.ActionCreate {
				s.Planned, c.creates[s.Address] = describe(change.After, []*tfjson.Change{change}, setup.Masker.Mask), change
			}
			if action == tfjson.ActionCreate && s.Replaces {
				c.replacing[change] = slices.ContainsFunc(planned.Dependencies, func(address string) bool { return makesSecrets[address] })
			}
			values, _ := json.Marshal(change) // It came from JSON.
			sum, seen := sha256.Sum256(append(values, planned.Source+" "+s.Type...)), false
			if s.Like, seen = firsts[sum]; !seen {
				s.Like, firsts[sum] = len(steps), len(steps)
				key := kind{planned.Source, s.Type, action}
				c.likes[model{origin.Object{Address: s.Address, Deposed: s.Deposed}, action}] = s.Like
				c.models[key] = append(c.models[key], &tfjson.ResourceChange{
					Address: s.Address, DeposedKey: s.Deposed, Mode: tfjson.ManagedResourceMode, Type: s.Type, ProviderName: planned.Source, Change: change,
				})
			}
			steps, c.changes = append(steps, s), append(c.changes, change)
		}
	}
	return steps, c
}

func editsOf(setup Setup) []plannedStep {
	var edits []plannedStep
	for _, planned := range setup.Plan.Changes {
		for _, action := range planned.Change.Actions {
			if !isStep(action) {
				edits = append(edits, plannedStep{Resource: planned.Resource, Shown: setup.Masker.Mask(planned.Address), Action: action, Deposed: planned.Deposed})
			}
		}
	}
	return edits
}

// half is the part of a change that one action's call shows.
func half(change tfjson.Change, action tfjson.Action) *tfjson.Change {
	change.Actions = tfjson.Actions{action}
	if action == tfjson.ActionCreate {
		change.Before = nil
	}
	if action == tfjson.ActionDelete {
		change.After, change.AfterUnknown, change.AfterSensitive = nil, nil, nil
	}
	return &change
}

func actionOf(change *relay.Change) tfjson.Action {
	switch {
	case change.Prior.IsNull():
		return tfjson.ActionCreate
	case change.Planned.IsNull():
		return tfjson.ActionDelete
	}
	return tfjson.ActionUpdate
}

// fitting returns the Like of the steps that a call may be. One that has departed
// from the plan may be any of its kind, and the events have to tell.
func (c catalog) fitting(change *relay.Change) []int {
	action := actionOf(change)
	models := c.models[kind{change.Provider, change.Type, action}]
	objects := origin.Candidates(models, origin.Call{Provider: change.Provider, Type: change.Type, Prior: change.Prior, Planned: change.Planned})
	if len(objects) == 0 {
		for _, m := range models {
			objects = append(objects, origin.Object{Address: m.Address, Deposed: m.DeposedKey})
		}
	}
	var likes []int
	for _, object := range objects {
		likes = append(likes, c.likes[model{object, action}])
	}
	return likes
}

func (c catalog) changesOf(likes []int) []*tfjson.Change {
	var changes []*tfjson.Change
	for _, like := range likes {
		changes = append(changes, c.changes[like])
	}
	return changes
}
