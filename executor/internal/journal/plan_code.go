package journal

import (
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

// block is what the code says of a resource.
type block struct {
	provider     *tfjson.ProviderConfig
	provisions   bool
	dependencies []string
}

var instanceKey = regexp.MustCompile(`\[(?:\d+|"(?:[^"\\]|\\.)*")\]`)

func blockAddress(c *tfjson.ResourceChange) string {
	return inModule(instanceKey.ReplaceAllString(c.ModuleAddress, ""), c.Type+"."+c.Name)
}

// codeOf gives the blocks by their addresses, which have no keys.
func codeOf(config *tfjson.Config, saved planFile) map[string]block {
	blocks := map[string]block{}
	var walk func(module *tfjson.ConfigModule, address string, calls []string)
	walk = func(module *tfjson.ConfigModule, address string, calls []string) {
		if module == nil {
			return
		}
		declared := map[string]bool{}
		var atDestroy map[string]int
		for _, r := range module.Resources {
			declared[r.Address] = true
			if len(r.Provisioners) > 0 && atDestroy == nil {
				atDestroy = saved.destroyProvisioners(strings.Join(calls, "."))
			}
		}
		for _, r := range module.Resources {
			b := block{provider: config.ProviderConfigs[r.ProviderConfigKey], provisions: len(r.Provisioners) > atDestroy[r.Address]}
			for _, reference := range referencesOf(r) {
				if reference = instanceKey.ReplaceAllString(reference, ""); declared[reference] && reference != r.Address {
					b.dependencies = append(b.dependencies, inModule(address, reference))
				}
			}
			b.dependencies = slices.Compact(slices.Sorted(slices.Values(b.dependencies)))
			blocks[inModule(address, r.Address)] = b
		}
		for name, call := range module.ModuleCalls {
			walk(call.Module, inModule(address, "module."+name), append(slices.Clip(calls), name))
		}
	}
	if config != nil {
		walk(config.RootModule, "", nil)
	}
	return blocks
}

func referencesOf(r *tfjson.ConfigResource) []string {
	references := slices.Clone(r.DependsOn)
	var walk func(*tfjson.Expression)
	walk = func(e *tfjson.Expression) {
		if e == nil || e.ExpressionData == nil {
			return
		}
		references = append(references, e.References...)
		for _, nested := range e.NestedBlocks {
			for _, inner := range nested {
				walk(inner)
			}
		}
	}
	walk(r.CountExpression)
	walk(r.ForEachExpression)
	for _, e := range r.Expressions {
		walk(e)
	}
	return references
}
