package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/origin"
)

// Plan is what a journal needs of a saved plan. It has sensitive values in clear, unless the plan's file is encrypted.
type Plan struct {
	Changes []plannedChange `json:"changes"`
}

type plannedChange struct {
	Resource
	// Source is the provider's source address.
	Source     string         `json:"source"`
	Deposed    string         `json:"deposed,omitempty"`
	Provisions bool           `json:"provisions,omitempty"`
	Change     *tfjson.Change `json:"change"`
}

// UnmarshalJSON keeps numbers exact.
func (p *Plan) UnmarshalJSON(text []byte) error {
	type plain Plan
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode((*plain)(p))
}

func isStep(action tfjson.Action) bool {
	return action == tfjson.ActionCreate || action == tfjson.ActionUpdate || action == tfjson.ActionDelete
}

// Outline takes a plan's JSON, read with json.Number, and its file.
func Outline(plan *tfjson.Plan, file string) *Plan {
	saved := openPlanFile(file)
	defer saved.close()
	code, providers := codeOf(plan.Config, saved), saved.providers()
	outline := &Plan{}
	for _, c := range plan.ResourceChanges {
		if c.Mode != tfjson.ManagedResourceMode || c.Change == nil || c.Change.Actions.NoOp() && c.Change.Importing == nil && cmp.Or(c.PreviousAddress, c.Address) == c.Address {
			continue
		}
		block := code[blockAddress(c)]
		resource := Resource{
			Address: c.Address, PreviousAddress: c.PreviousAddress, Module: c.ModuleAddress, Type: c.Type, Name: c.Name,
			Provider: providers[c.Address], Dependencies: block.dependencies,
		}
		if resource.Provider == "" {
			resource.Provider = providers[inModule(c.ModuleAddress, c.Type+"."+c.Name)]
		}
		if config := block.provider; resource.Provider == "" && config != nil {
			resource.Provider = inModule(config.ModuleAddress, providerAddress(c.ProviderName, config.Alias))
		}
		if c.Index != nil {
			resource.IndexKey, _ = json.Marshal(c.Index) // It came from JSON.
		}
		outline.Changes = append(outline.Changes, plannedChange{
			Resource: resource, Source: c.ProviderName, Deposed: c.DeposedKey, Provisions: block.provisions,
			Change: &tfjson.Change{
				Actions: c.Change.Actions, Before: c.Change.Before, After: c.Change.After,
				AfterUnknown: c.Change.AfterUnknown, AfterSensitive: marksAfter(c.Change),
			},
		})
	}
	if saved.encrypted {
		for _, c := range outline.Changes {
			c.Change.Before, c.Change.After = nil, nil
		}
	}
	return outline
}

// WithValues returns the outline with the values of the plan's JSON, which that of an encrypted plan lacks.
func (p *Plan) WithValues(plan *tfjson.Plan) *Plan {
	changes := map[origin.Object]*tfjson.Change{}
	for _, c := range plan.ResourceChanges {
		changes[origin.Object{Address: c.Address, Deposed: c.DeposedKey}] = c.Change
	}
	whole := &Plan{Changes: slices.Clone(p.Changes)}
	for i, c := range whole.Changes {
		if shown := changes[origin.Object{Address: c.Address, Deposed: c.Deposed}]; shown != nil {
			change := *c.Change
			change.Before, change.After = shown.Before, shown.After
			whole.Changes[i].Change = &change
		}
	}
	return whole
}

func providerAddress(source, alias string) string {
	if alias != "" {
		alias = "." + alias
	}
	return fmt.Sprintf("provider[%q]%s", source, alias)
}

func inModule(module, address string) string {
	if module == "" {
		return address
	}
	return module + "." + address
}

// storedProviders gives the provider of each resource of a state.
func storedProviders(state []byte) map[string]string {
	var stored struct {
		Resources []struct{ Module, Mode, Type, Name, Provider string }
	}
	_ = json.Unmarshal(state, &stored) // There may be no state.
	providers := map[string]string{}
	for _, r := range stored.Resources {
		if r.Mode == string(tfjson.ManagedResourceMode) {
			providers[inModule(r.Module, r.Type+"."+r.Name)] = r.Provider
		}
	}
	return providers
}
