package terragrunt

import (
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// findValues merges the inputs. A wrong value would hide a file or an upstream,
// so whatever is in doubt is left out.
func (s *scope) findValues() {
	values, deep := map[string]cty.Value{}, s.mergesDeeply()
	for _, layer := range s.layers() {
		if s.mayBeOverridden(layer) {
			continue
		}
		inputs, known := fieldsOf(layer.Value(layer.doc.root.attributes["inputs"]))
		if !known {
			clear(values)
		}
		for name, value := range inputs {
			if deep && !value.Type().IsPrimitiveType() {
				value = cty.DynamicVal
			}
			values[name] = value
		}
	}
	for _, name := range sortedKeys(values) {
		settled := values[name].IsWhollyKnown() && !values[name].IsNull()
		s.eachItem(hclsafe.Literal(values[name]), func(text string) { settled = settled && isSettled(text) })
		if !settled {
			delete(values, name)
		}
	}
	if len(values) > 0 && !s.outranksInputs() {
		s.unit.Values = values
	}
}

// outranksInputs reports whether the config may set variables in a way that wins over inputs.
func (s *scope) outranksInputs() bool {
	outranks := false
	for _, layer := range s.layers() {
		for _, terraform := range layer.doc.root.all("terraform") {
			for _, extra := range terraform.all("extra_arguments") {
				for _, name := range []string{"required_var_files", "optional_var_files", "env_vars"} {
					outranks = outranks || extra.attributes[name] != nil
				}
				layer.eachItem(extra.attributes["arguments"], func(argument string) {
					outranks = outranks || strings.Contains(argument, "-var") || strings.HasPrefix(argument, hole)
				})
			}
		}
	}
	generators := s.generators()
	for _, label := range sortedKeys(generators) {
		g := generators[label]
		outranks = outranks || strings.Contains(g.text(g.attributes["path"]), ".tfvars")
	}
	return outranks
}
