package discover

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// format is a way to read a blob.
type format int

const (
	nativeCode format = iota
	jsonCode
	nativeSettings
	jsonSettings
	linkTarget
)

// facts are what discovery needs from one blob. They do not depend on its
// path, so they can be cached by its id.
type facts struct {
	// fault does not rule out the rest: a broken file is read as far as it goes.
	fault *fault

	calls       []call
	constraints []string
	backend     *backend
	// configuresProvider is the mark of a root module.
	configuresProvider bool
	// managesSomething is false for a file of only settings and declarations.
	managesSomething bool

	// settings are those of a backend config file.
	settings []setting
	// target is a symbolic link's.
	target string
}

// call is a module block with a source.
type call struct {
	name   string
	line   int
	source string
	// computed means that source is only the constant start of an expression.
	computed bool
}

type backend struct {
	kind     string
	settings []setting
}

type setting struct {
	name, value string
	// computed means that only the engine can work out the value.
	computed bool
}

var (
	fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"},
		{Type: "module", LabelNames: []string{"name"}},
		{Type: "provider", LabelNames: []string{"name"}},
		{Type: "resource", LabelNames: []string{"type", "name"}},
	}}
	terraformSchema = &hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "required_version"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "backend", LabelNames: []string{"type"}}, {Type: "cloud"}},
	}
	moduleSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "source"}}}
)

func parse(source []byte, as format) *facts {
	if as == linkTarget {
		return &facts{target: string(source)}
	}
	body, fault := parseBody(source, as == jsonCode || as == jsonSettings)
	f := &facts{fault: fault}
	if as == nativeSettings || as == jsonSettings {
		f.settings = settingsOf(body, "")
		return f
	}
	for _, block := range f.content(body, fileSchema).Blocks {
		switch block.Type {
		case "terraform":
			f.readTerraform(block)
		case "module":
			f.managesSomething = true
			if source, ok := f.content(block.Body, moduleSchema).Attributes["source"]; ok {
				f.calls = append(f.calls, callOf(block.Labels[0], source))
			}
		case "provider":
			f.configuresProvider = true
		case "resource":
			f.managesSomething = true
		}
	}
	return f
}

// content picks out what schema names and leaves the rest to the engine.
func (f *facts) content(body hcl.Body, schema *hcl.BodySchema) *hcl.BodyContent {
	content, _, diagnostics := body.PartialContent(schema)
	if f.fault == nil {
		f.fault = faultOf(diagnostics)
	}
	return content
}

func (f *facts) readTerraform(block *hcl.Block) {
	content := f.content(block.Body, terraformSchema)
	if attribute, ok := content.Attributes["required_version"]; ok {
		if constraint, ok := textOf(constant(attribute.Expr)); ok {
			f.constraints = append(f.constraints, constraint)
		} else if f.fault == nil {
			f.fault = &fault{line: attribute.Range.Start.Line, reason: "required_version must be a constant string"}
		}
	}
	for _, inner := range content.Blocks {
		f.backend = &backend{kind: inner.Type, settings: settingsOf(inner.Body, "")}
		if inner.Type == "backend" {
			f.backend.kind = inner.Labels[0]
		}
	}
}

func callOf(name string, source *hcl.Attribute) call {
	c := call{name: name, line: source.Range.Start.Line}
	if text, ok := textOf(constant(source.Expr)); ok {
		// In JSON an interpolation arrives as plain text.
		c.source, _, c.computed = strings.Cut(text, "${")
		return c
	}
	c.computed = true
	if template, ok := source.Expr.(*hclsyntax.TemplateExpr); ok && len(template.Parts) > 0 {
		c.source, _ = textOf(constant(template.Parts[0]))
	}
	return c
}

// settingsOf flattens a body's attributes and blocks, joining names with dots.
func settingsOf(body hcl.Body, prefix string) []setting {
	var settings []setting
	// The error is about nested blocks, which are read below.
	attributes, _ := body.JustAttributes()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		settings = appendSettings(settings, prefix+name, constant(attributes[name].Expr))
	}
	if native, ok := body.(*hclsyntax.Body); ok {
		for _, block := range native.Blocks {
			settings = append(settings, settingsOf(block.Body, prefix+block.Type+".")...)
		}
	}
	return settings
}

func appendSettings(settings []setting, name string, value cty.Value) []setting {
	if text, ok := textOf(value); ok {
		return append(settings, setting{name: name, value: text, computed: strings.Contains(text, "${")})
	}
	switch {
	case !value.IsKnown():
		return append(settings, setting{name: name, computed: true})
	case value.IsNull():
	case value.Type().IsObjectType():
		fields := value.AsValueMap()
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			settings = appendSettings(settings, name+"."+field, fields[field])
		}
	case value.Type().IsTupleType():
		// JSON may spell a block as a list of one object.
		for _, item := range value.AsValueSlice() {
			if item.Type().IsObjectType() {
				settings = appendSettings(settings, name, item)
			}
		}
	}
	return settings
}
