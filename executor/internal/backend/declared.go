package backend

import (
	"encoding/json"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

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
	kind, block, files := declaration(dir, def)
	if kind == "" {
		return b, true
	}
	b.Type = kind
	b.Settings, literal = literals(block)
	for _, body := range files {
		settings, _ := literals(body)
		b.Settings = append(b.Settings, settings...)
	}
	b.Settings = append(b.Settings, def.BackendConfig...)
	return b, literal
}

// Config is Declared with the literals of every type, as a terraform_remote_state would take them.
func Config(dir string, def stack.Definition) (kind string, config map[string]json.RawMessage) {
	kind, block, files := declaration(dir, def)
	if kind == "" {
		return "", nil
	}
	config = map[string]json.RawMessage{}
	for _, body := range append([]hcl.Body{block}, files...) {
		attributes, _ := body.JustAttributes()
		for name, attribute := range attributes {
			if value, diagnostics := attribute.Expr.Value(nil); !diagnostics.HasErrors() {
				config[name], _ = ctyjson.Marshal(value, value.Type()) // A literal always encodes.
			}
		}
	}
	for _, setting := range def.BackendConfig {
		config[setting.Name], _ = json.Marshal(setting.Value) //nolint:errchkjson // A string always encodes.
	}
	return kind, config
}

// declaration returns the type and the body of a stack's backend block, and its backend config files.
func declaration(dir string, def stack.Definition) (kind string, block hcl.Body, files []hcl.Body) {
	for _, name := range module.ConfigFiles(dir, def.Engine) {
		body, _ := module.ParseFile(filepath.Join(dir, name))
		content, _, _ := body.PartialContent(fileSchema)
		for _, terraform := range content.Blocks {
			inner, _, _ := terraform.Body.PartialContent(terraformSchema)
			for _, found := range inner.Blocks {
				if kind, block = found.Type, found.Body; len(found.Labels) > 0 {
					kind = found.Labels[0]
				}
			}
		}
	}
	for _, name := range def.BackendConfigFiles {
		body, _ := module.ParseFile(filepath.Join(dir, name))
		files = append(files, body)
	}
	return kind, block, files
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
