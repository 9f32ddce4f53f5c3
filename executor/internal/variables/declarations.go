// Package variables passes a stack's variables to its engine, and finds their
// values so that they can be masked.
package variables

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/stack"
)

var (
	configFile = regexp.MustCompile(`^([^.].*)\.(tf|tofu)(\.json)?$`)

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

type module struct {
	variables map[string]declaration
	// incomplete is set when a file could not be read in full; init will say why.
	incomplete bool
}

func readModule(dir string, engine stack.Engine) module {
	m := module{variables: map[string]declaration{}}
	for _, name := range configFiles(dir, engine) {
		body, ok := parseFile(filepath.Join(dir, name))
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

// configFiles lists the files that the engine reads, with overrides last.
func configFiles(dir string, engine stack.Engine) []string {
	names := fileNames(dir)
	var primary, overrides []string
	for _, name := range names {
		match := configFile.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		stem, tofuOnly, json := match[1], match[2] == "tofu", match[3]
		switch {
		case engine != stack.Tofu && tofuOnly:
		case engine == stack.Tofu && !tofuOnly && slices.Contains(names, stem+".tofu"+json):
		case stem == "override" || strings.HasSuffix(stem, "_override"):
			overrides = append(overrides, name)
		default:
			primary = append(primary, name)
		}
	}
	return append(primary, overrides...)
}

func fileNames(dir string) []string {
	entries, _ := os.ReadDir(dir) // The engine reports a directory that it cannot read.
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// parseFile gives as much as can be read of a file, and whether that is all of it.
func parseFile(path string) (hcl.Body, bool) {
	parse := hclparse.NewParser().ParseHCLFile
	if strings.HasSuffix(path, ".json") {
		parse = hclparse.NewParser().ParseJSONFile
	}
	file, diagnostics := parse(path)
	if file == nil {
		return hcl.EmptyBody(), false
	}
	return file.Body, !diagnostics.HasErrors()
}
