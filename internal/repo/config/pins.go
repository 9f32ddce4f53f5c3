package config

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/stack"
)

// Pins are those that cover one repository, weakest first.
type Pins []Pin

// PinsOf picks the pins that cover repo, which is "host/owner/name".
func PinsOf(repo string, all []Pin) Pins {
	return slices.DeleteFunc(slices.Clone(all), func(pin Pin) bool { return !pin.Covers(repo) })
}

// StepsFrom says where the repository's workflows and hooks may be defined.
func (ps Pins) StepsFrom() StepSource {
	source := FromDefaultBranch
	for _, pin := range ps {
		source = cmp.Or(pin.StepsFrom, source)
	}
	return source
}

// Allow reports whether the repository may pick one of the server's workflows.
func (ps Pins) Allow(workflow string) bool {
	for _, pin := range slices.Backward(ps) {
		if pin.AllowedWorkflows != nil {
			return slices.Contains(pin.AllowedWorkflows, workflow)
		}
	}
	return true
}

// Hooks gives the server's hooks, and then those of c if it may have any.
func (ps Pins) Hooks(c *Config) stack.Hooks {
	var hooks Hooks
	for _, pin := range ps {
		hooks = hooks.then(pin.Hooks)
	}
	if ps.StepsFrom() != FromServer {
		hooks = hooks.then(c.file.Hooks)
	}
	return stack.Hooks(hooks)
}

// HookPool gives the pool for hooks, which belong to no stack: that of the defaults of c.
func (ps Pins) HookPool(c *Config) string {
	guards, _ := ps.guards([]layer{{stackKeys: c.file.Defaults}})
	return guards.Pool
}

// Refusal is an *Error if c defines steps that only the server may.
func (ps Pins) Refusal(c *Config) error {
	if ps.StepsFrom() != FromServer {
		return nil
	}
	refuse := func(key string) error {
		p, _ := c.file.source.find(key)
		return c.origin.ErrorAt(p.line, fmt.Sprintf(
			"%s: the server's config says steps_from: server, so this repository cannot define any; remove them, or ask the operator to move them there", key))
	}
	switch hooks := c.file.Hooks; {
	case len(c.file.Workflows) > 0:
		return refuse("workflows")
	case len(hooks.Prepare)+len(hooks.Before)+len(hooks.After) > 0:
		return refuse("hooks")
	}
	return nil
}

// Policy gives the repository-wide guards, starting from defaults.
func (ps Pins) Policy(own PolicyKeys, defaults stack.Policy) stack.Policy {
	keys := own
	for _, pin := range ps {
		keys = overlay(overlay(keys, pin.PolicyKeys, anyKey), own, pin.yields)
	}
	return keys.override(defaults)
}

// guards gives what holds for a stack with these layers.
func (ps Pins) guards(layers []layer) (stack.Guards, Choice) {
	var own GuardKeys
	for _, l := range layers {
		own = own.then(l.GuardKeys)
	}
	keys := own
	var policies []stack.PolicySet
	for _, pin := range ps {
		protect := keys.Protect
		keys = overlay(keys, pin.GuardKeys, anyKey)
		keys.Protect = slices.Concat(protect, pin.Protect)
		keys = overlay(keys, own, pin.yields)
		for _, set := range pin.Policies {
			policies = set.addTo(policies)
		}
	}
	guards := keys.override(stack.DefaultGuards())
	guards.Policies = policies
	switch {
	case keys.Workflow == nil || *keys.Workflow == "":
		return guards, Choice{Pinned: keys.Workflow != own.Workflow}
	case keys.Workflow != own.Workflow:
		return guards, Choice{Name: *keys.Workflow, Pinned: true}
	}
	return guards, Choice{Name: *keys.Workflow, Line: lineOf(layers, "workflow")}
}

// then adds a stronger layer. Protect adds up, so that listing one resource never frees another.
func (k GuardKeys) then(stronger GuardKeys) GuardKeys {
	if len(stronger.Protect) > 0 {
		stronger.Protect = slices.Concat(k.Protect, stronger.Protect)
	}
	return overlay(k, stronger, anyKey)
}

func anyKey(string) bool { return true }

// overlay gives weak with those of the wanted keys that strong sets.
func overlay[K GuardKeys | PolicyKeys](weak, strong K, wanted func(key string) bool) K {
	into, from := reflect.ValueOf(&weak).Elem(), reflect.ValueOf(strong)
	for i := range from.NumField() {
		if !from.Field(i).IsZero() && wanted(from.Type().Field(i).Tag.Get("yaml")) {
			into.Field(i).Set(from.Field(i))
		}
	}
	return weak
}

// CheckPins reports the first pin that names a workflow which the server lacks.
// A repository could otherwise supply its own under that name.
func CheckPins(pins []Pin, workflows Workflows) error {
	for i, pin := range pins {
		names := slices.Clone(pin.AllowedWorkflows)
		if pin.Workflow != nil && *pin.Workflow != "" {
			names = append(names, *pin.Workflow)
		}
		for _, name := range names {
			if workflows.Find(name) == nil {
				return fmt.Errorf("entry %d of guards names the workflow %q, which is not among the server's workflows%s", i+1, name, didYouMean(name, workflows.Names()))
			}
		}
	}
	return nil
}
