package module

import (
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/stack"
)

// call is a module block. A source or version that only the engine can work out is computed.
type call struct {
	name, source, version string
}

const computed = "${}"

var (
	callBlocks     = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "module", LabelNames: []string{"name"}}}}
	callAttributes = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "source"}, {Name: "version"}}}

	// The name becomes that of a directory.
	validName    = regexp.MustCompile(`^[\pL_][\pL\pN_-]*$`)
	commitID     = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	gitSource    = regexp.MustCompile(`^(git::|git@|github\.com/|bitbucket\.org/)`)
	exactVersion = regexp.MustCompile(`^\s*=?\s*v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?\s*$`)
)

func callsIn(dir string, engine stack.Engine) []call {
	byName := map[string]call{}
	for _, file := range ConfigFiles(dir, engine) {
		// What is wrong with the code is the engine's to report.
		body, _ := ParseFile(filepath.Join(dir, file))
		content, _, _ := body.PartialContent(callBlocks)
		for _, block := range content.Blocks {
			c := byName[block.Labels[0]]
			inner, _, _ := block.Body.PartialContent(callAttributes)
			byName[block.Labels[0]] = call{block.Labels[0], textOf(inner.Attributes["source"], c.source), textOf(inner.Attributes["version"], c.version)}
		}
	}
	var calls []call
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if validName.MatchString(name) {
			calls = append(calls, byName[name])
		}
	}
	return calls
}

func textOf(attribute *hcl.Attribute, otherwise string) string {
	if attribute == nil {
		return otherwise
	}
	value, diagnostics := attribute.Expr.Value(nil)
	if diagnostics.HasErrors() || value.Type() != cty.String || value.IsNull() || strings.Contains(value.AsString(), "${") {
		return computed
	}
	return value.AsString()
}

func (c call) local() bool {
	return strings.HasPrefix(c.source, "./") || strings.HasPrefix(c.source, "../")
}

// pinned reports whether a source can only ever give the same files. A tag can move.
func (c call) pinned() bool {
	return c.source != computed && (c.commit() != "" || exactVersion.MatchString(c.version))
}

// commit returns the commit that a git source asks for, or "".
func (c call) commit() string {
	_, rawQuery, _ := strings.Cut(c.source, "?")
	query, err := url.ParseQuery(rawQuery)
	if ref := query.Get("ref"); err == nil && gitSource.MatchString(c.source) && !query.Has("archive") && commitID.MatchString(ref) {
		return ref
	}
	return ""
}
