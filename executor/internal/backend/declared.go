package backend

import (
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/module"
	"github.com/sluice/sluice/internal/stack"
)

var (
	fileSchema      = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "terraform"}}}
	terraformSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "backend", LabelNames: []string{"type"}}, {Type: "cloud"}}}
)

// Declared gives the backend of a stack that has not been initialized, from the
// code in dir. It reports false if it had to leave out a setting that is no literal.
func Declared(dir string, def stack.Definition) (b stack.Backend, literal bool) {
	literal = true
	for _, name := range module.ConfigFiles(dir, def.Engine) {
		body, _ := module.ParseFile(filepath.Join(dir, name))
		content, _, _ := body.PartialContent(fileSchema)
		for _, terraform := range content.Blocks {
			inner, _, _ := terraform.Body.PartialContent(terraformSchema)
			for _, block := range inner.Blocks {
				b.Type = block.Type
				if len(block.Labels) > 0 {
					b.Type = block.Labels[0]
				}
				b.Settings, literal = literals(block.Body)
			}
		}
	}
	if b.Type == "" {
		return b, literal
	}
	for _, name := range def.BackendConfigFiles {
		body, _ := module.ParseFile(filepath.Join(dir, name))
		settings, _ := literals(body)
		b.Settings = append(b.Settings, settings...)
	}
	b.Settings = append(b.Settings, def.BackendConfig...)
	return b, literal
}

func literals(body hcl.Body) (settings []stack.Setting, all bool) {
	all = true
	attributes, _ := body.JustAttributes()
	for name, attribute := range attributes {
		value, diagnostics := attribute.Expr.Value(nil)
		switch {
		case diagnostics.HasErrors():
			all = false
		case value.Type() == cty.String && !value.IsNull():
			settings = append(settings, stack.Setting{Name: name, Value: value.AsString()})
		}
	}
	return settings, all
}
