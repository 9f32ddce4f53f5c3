package config

import (
	"cmp"
	"maps"
	"slices"
)

// layer is the defaults, an entry or an override, as one source of a stack's keys.
type layer struct {
	stackKeys
	// scope names what the layer covers.
	scope string
	// shared means that it covers stacks that it does not name.
	shared bool
}

// override holds the keys of one tenant or workspace.
type override struct {
	stackKeys `yaml:",inline"`
}

func (o override) check() *badValue {
	for _, key := range []string{"tenants", "workspaces", "overrides", "waves", "max_parallel", "stop_after_failures"} {
		if _, isSet := o.source.find(key); isSet {
			return &badValue{key: key, reason: "is not a setting of one stack; put it beside overrides"}
		}
	}
	return o.stackKeys.check()
}

// withOverrides adds what the layers say of one tenant or workspace.
func withOverrides(layers []layer, name string) []layer {
	all := slices.Clip(layers)
	for _, l := range layers {
		if o, ok := l.Overrides[name]; ok {
			all = append(all, layer{stackKeys: o.stackKeys, shared: l.shared})
		}
	}
	return all
}

// flatten combines the keys that make a definition.
func flatten(layers []layer) stackKeys {
	flat := stackKeys{Vars: map[string]variable{}, BackendConfig: map[string]string{}}
	for _, l := range layers {
		flat.Name = cmp.Or(l.Name, flat.Name)
		flat.Engine = cmp.Or(l.Engine, flat.Engine)
		flat.Version = cmp.Or(l.Version, flat.Version)
		flat.TerragruntVersion = cmp.Or(l.TerragruntVersion, flat.TerragruntVersion)
		flat.ProviderRelay = cmp.Or(l.ProviderRelay, flat.ProviderRelay)
		flat.Autoplan = cmp.Or(l.Autoplan, flat.Autoplan)
		if l.Tenants != "" {
			flat.Tenants, flat.Workspaces = l.Tenants, nil
			// An inherited workspace would give all tenants one state.
			if !namesTenant(flat.Workspace) {
				flat.Workspace = ""
			}
		}
		if l.Workspaces != nil {
			flat.Tenants = ""
		}
		if l.Workspace != "" || l.Workspaces != nil {
			flat.Workspace, flat.Workspaces = l.Workspace, l.Workspaces
		}
		if l.VarFiles != nil {
			flat.VarFiles = l.VarFiles
		}
		if l.BackendConfigFiles != nil {
			flat.BackendConfigFiles = l.BackendConfigFiles
		}
		flat.Watch = append(flat.Watch, l.Watch...)
		maps.Copy(flat.Vars, l.Vars)
		maps.Copy(flat.BackendConfig, l.BackendConfig)
	}
	return flat
}

// lineOf gives the line on which the strongest layer sets one of keys.
func lineOf(layers []layer, keys ...string) int {
	for _, l := range slices.Backward(layers) {
		if l.source != nil && slices.ContainsFunc(l.source.pairs, func(p pair) bool { return slices.Contains(keys, p.key) }) {
			return l.lineOf(keys...)
		}
	}
	return 0
}
