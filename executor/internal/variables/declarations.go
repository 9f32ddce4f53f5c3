// Package variables passes a stack's variables to its engine, and finds their
// values so that they can be masked.
package variables

import (
	"path/filepath"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/internal/stack"
)

var (
	moduleSchema   = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "variable", LabelNames: []string{"name"}}}}
	variableSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{
		{Name: "type"}, {Name: "default"}, {Name: "sensitive"}, {Name: "ephemeral"}, {Name: "const"},
	}}
)

type declaration struct {
	// expression is set where -var reads its value as HCL and not as a string.
	expression                     bool
	sensitive, ephemeral, constant bool
	defaultValue                   cty.Value
}

type rootModule struct {
	variables map[string]declaration
	// incomplete is set when a file could not be read in full; init will say why.
	incomplete bool
}

func readModule(dir string, engine stack.Engine) rootModule {
	m := rootModule{variables: map[string]declaration{}}
	for _, name := range module.ConfigFiles(dir, engine) {
		body, ok := module.ParseFile(filepath.Join(dir, name))
		content, _, diagnostics := body.PartialContent(moduleSchema)
		m.incomplete = m.incomplete || !ok || diagnostics.HasErrors()
		for _, block := range content.Blocks {
			m.variables[block.Labels[0]] = m.variables[block.Labels[0]].merge(block.Body)
		}
	}
	return m
}

func (d declaration) merge(body hcl.Body) declaration {
	content, _, _ := body.PartialContent(variableSchema)
	for name, attribute := range content.Attributes {
		value, _ := attribute.Expr.Value(nil)
		switch name {
		case "type":
			d.expression = !slices.Contains([]string{"string", "number", "bool"}, hcl.ExprAsKeyword(attribute.Expr))
		case "default":
			d.defaultValue = value
		case "sensitive":
			d.sensitive = isTrue(value)
		case "ephemeral":
			d.ephemeral = isTrue(value)
		case "const":
			d.constant = isTrue(value)
		}
	}
	return d
}

func isTrue(value cty.Value) bool {
	return value.RawEquals(cty.True) || value.RawEquals(cty.StringVal("true"))
}
