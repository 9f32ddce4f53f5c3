package discover

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/sluice/sluice/internal/stack"
)

// declaresFlag reports whether a stack's root module has a variable that can be set to true and false.
func (t *Tree) declaresFlag(definition stack.Definition, name string) bool {
	// A unit's own files are copied over those of its source.
	for _, dir := range slices.Backward(t.rootModules(definition.Dir)) {
		if t.dirs[dir] == nil {
			continue
		}
		if v, declared := t.dirs[dir].module(definition.Engine).variables[name]; declared {
			return v.kind == nil || slices.Contains([]string{"bool", "string", "any"}, hcl.ExprAsKeyword(v.kind()))
		}
	}
	return false
}
