package providers

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/module"
)

// Config is what a root module and all its modules need of providers.
type Config struct {
	// Words holds every word of the code, and so every type that any block can
	// name. It is nil where an escape could hide one.
	Words map[string]bool
	// Needed is false for code that uses no provider but the built-in one.
	Needed bool
	// InitRunsCode is set if even an init with no backend may run a program of the code's choosing.
	InitRunsCode bool
	// Irregular is set if init goes by more than requirements: by test files, or by files that override others.
	Irregular bool
	// requirements differs between configurations for which init could select differently.
	requirements string
}

// ErrNotFetched means that the code calls a module that only the engine can find.
var ErrNotFetched = errors.New("the modules have not been fetched")

var (
	codeFile   = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)
	overriding = regexp.MustCompile(`(^|_)override\.|\.tofu(\.json)?$`)
	// An escape that spells a letter, a digit or an underscore.
	hiddenLetter = regexp.MustCompile(`\\(u|U0000)00(3[0-9]|[4-7][0-9A-Fa-f])`)

	typeAndName = []string{"type", "name"}
	fileSchema  = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"}, {Type: "import"}, {Type: "check", LabelNames: []string{"name"}},
		{Type: "module", LabelNames: []string{"name"}}, {Type: "provider", LabelNames: []string{"name"}},
		{Type: "resource", LabelNames: typeAndName}, {Type: "data", LabelNames: typeAndName},
		{Type: "ephemeral", LabelNames: typeAndName}, {Type: "action", LabelNames: typeAndName},
	}}
	innerSchema = &hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "source"}, {Name: "version"}, {Name: "provider"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "required_providers"}, {Type: "data", LabelNames: typeAndName}},
	}
)

// ReadConfig reads the root module in dir and its modules: those that the
// engine has fetched, or before that the local ones.
func ReadConfig(dir string) (Config, error) {
	r := reader{words: map[string]bool{}, modules: map[string]bool{}, seen: map[string]bool{}, pending: []string{dir}}
	fetched, err := module.Dirs(dir)
	if r.fetched = err == nil; !r.fetched && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, err
	}
	for r.pending = append(r.pending, fetched...); len(r.pending) > 0; r.pending = r.pending[1:] {
		if err := r.readModule(r.pending[0]); err != nil {
			return Config{}, err
		}
	}
	delete(r.modules, "")
	config := Config{Words: r.words, Needed: len(r.modules) > 0, requirements: fmt.Sprintf("%q", slices.Sorted(maps.Keys(r.modules)))}
	// OpenTofu's external key providers and methods are commands, and a state store is a provider.
	config.InitRunsCode = r.escaped || r.words["encryption"] && r.words["external"] && (r.words["key_provider"] || r.words["method"]) || r.words["state_store"]
	config.Irregular = r.overrides || hasTests(dir)
	if r.escaped {
		config.Words = nil
	}
	return config, nil
}

func hasTests(dir string) bool {
	return slices.ContainsFunc(slices.Concat(module.FileNames(dir), module.FileNames(filepath.Join(dir, "tests"))), func(name string) bool {
		return strings.Contains(name, ".tftest.") || strings.Contains(name, ".tofutest.")
	})
}

type reader struct {
	fetched, escaped bool
	// overrides is set if a file may hide what another says of a module or a resource.
	overrides   bool
	pending     []string
	seen, words map[string]bool
	// modules holds each module's requirements, and needs those of the one being read.
	modules, needs map[string]bool
}

func (r *reader) readModule(dir string) error {
	actual, err := filepath.EvalSymlinks(dir)
	if err != nil || r.seen[actual] {
		return err
	}
	r.seen[actual], r.needs = true, map[string]bool{}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && codeFile.MatchString(entry.Name()) && !entry.IsDir() {
			r.overrides = r.overrides || overriding.MatchString(entry.Name())
			err = r.readFile(dir, entry.Name())
		}
	}
	r.modules[strings.Join(slices.Sorted(maps.Keys(r.needs)), "\n")] = true
	return err
}

func (r *reader) readFile(dir, name string) error {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	r.escaped = r.escaped || hiddenLetter.Match(text)
	for word := range strings.FieldsFuncSeq(string(text), func(c rune) bool {
		return c != '_' && c != '-' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	}) {
		r.words[word] = true
	}
	parse := hclparse.NewParser().ParseHCL
	if strings.HasSuffix(name, ".json") {
		parse = hclparse.NewParser().ParseJSON
	}
	file, diagnostics := parse(text, name)
	if diagnostics.HasErrors() {
		return fmt.Errorf("%s cannot be parsed", name)
	}
	content, _, diagnostics := file.Body.PartialContent(fileSchema)
	if diagnostics.HasErrors() {
		return fmt.Errorf("%s cannot be parsed", name)
	}
	for _, block := range content.Blocks {
		if err := r.readBlock(block, dir, name, text); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readBlock(block *hcl.Block, dir, file string, text []byte) error {
	// What is wrong within a block is the engine's to report.
	inner, _, _ := block.Body.PartialContent(innerSchema)
	// The file's name decides whether it overrides, or is hidden.
	require := func(attribute *hcl.Attribute) {
		r.needs[fmt.Sprintf("%s %q %s", file, block.Labels, attribute.Range.SliceBytes(text))] = true
	}
	switch block.Type {
	case "module":
		return r.follow(dir, inner.Attributes["source"])
	case "provider":
		r.imply(block.Labels[0])
		if version := inner.Attributes["version"]; version != nil {
			require(version)
		}
	case "terraform", "check":
		for _, nested := range inner.Blocks {
			if nested.Type == "data" {
				r.implyFor(nested)
				continue
			}
			attributes, _ := nested.Body.JustAttributes()
			for _, attribute := range attributes {
				require(attribute)
			}
		}
	default:
		r.implyFor(block)
	}
	return nil
}

// implyFor notes the provider that a block names, or else its type's.
func (r *reader) implyFor(block *hcl.Block) {
	inner, _, _ := block.Body.PartialContent(innerSchema)
	named := inner.Attributes["provider"]
	switch {
	case named == nil && len(block.Labels) > 0:
		r.imply(block.Labels[0])
	case named != nil:
		references := named.Expr.Variables()
		if traversal, diagnostics := hcl.AbsTraversalForExpr(named.Expr); !diagnostics.HasErrors() {
			references = []hcl.Traversal{traversal}
		}
		// The old spelling, in quotes, gives none.
		if r.overrides = r.overrides || len(references) == 0; len(references) > 0 {
			r.imply(references[0].RootName())
		}
	}
}

// imply notes the provider that a type's name stands for.
func (r *reader) imply(typeName string) {
	if name, _, _ := strings.Cut(typeName, "_"); name != "terraform" {
		r.needs[name] = true
	}
}

func (r *reader) follow(dir string, source *hcl.Attribute) error {
	if r.fetched || source == nil {
		return nil
	}
	value, diagnostics := source.Expr.Value(nil)
	if diagnostics.HasErrors() || value.Type() != cty.String || value.IsNull() {
		return ErrNotFetched
	}
	name := value.AsString()
	if local := strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../"); !local || strings.Contains(name, "${") {
		return ErrNotFetched
	}
	r.pending = append(r.pending, filepath.Join(dir, name))
	return nil
}
