package terragrunt

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/glob"
	"github.com/sluice/sluice/internal/repo/hclsafe"
	"github.com/sluice/sluice/internal/stack"
)

// describe fills in the unit from its own config.
func (s *scope) describe() {
	s.unit.Standalone = s.standsAlone() || s.auto != nil && s.auto.standsAlone()
	dirs := []string{s.dir}
	if source, ok := s.inherited("terraform", "source"); ok {
		dirs = append(dirs, s.findModules(source)...)
	}
	for _, layer := range s.layers() {
		layer.traceMentions(dirs)
	}
	s.findDependencies(true)
	s.findBackend()
	s.findGeneratedCode(dirs)
	s.findValues()
	s.findEngine()
	s.unit.Exclusion = s.findExclusion()
	// Terragrunt fetches the outputs for the dependency blocks of what it reads, too.
	for _, name := range sortedKeys(s.configs) {
		if name != s.name {
			s.configs[name].findDependencies(false)
		}
	}
	for _, inc := range s.includes {
		if !inc.merged && inc.scope != nil && s.exposed[inc.label] != nil {
			inc.findDependencies(false)
		}
	}
}

func (s *scope) standsAlone() bool {
	return len(s.includes) > 0 || slices.ContainsFunc(s.doc.root.all("terraform"), func(b *block) bool {
		return b.attributes["source"] != nil
	})
}

// remoteSource matches a forced getter, a URL, an scp address or a leading host name.
var remoteSource = regexp.MustCompile(`^(\w+::|[\w+]+://|[\w.-]+@[\w.-]+:|[\w-]+(\.[\w-]+)*\.[a-z]{2,}[/:])`)

// findModules claims a local source, and gives the directories that it may be.
func (s *scope) findModules(source attribute) []string {
	choices := source.choices(source.expr, maxChoices)
	at := site{line: lineOf(source.expr), subject: "the source", guarded: len(choices) > 1}
	var modules []string
	for _, given := range choices {
		given = strings.TrimPrefix(strings.TrimPrefix(given, "file::"), "file://")
		given, _, _ = strings.Cut(given, "?")
		if first, _, _ := strings.Cut(given, "/"); given == "" || remoteSource.MatchString(given) && !s.files.IsDir(path.Join(s.dir, first)) {
			continue
		}
		if hasHole(given) {
			glob, ok := globOf(s.dir, given)
			if !ok {
				glob = "**"
			}
			s.unit.Sources = append(s.unit.Sources, glob)
			continue
		}
		top, _, _ := strings.Cut(given, "//")
		module, moduleInside := locate(s.dir, given)
		copied, copiedInside := locate(s.dir, top)
		switch {
		case !moduleInside || !copiedInside:
			source.complain(at, errEscapes)
			continue
		case len(choices) > 1:
			s.unit.Sources = append(s.unit.Sources, glob.Quote(module))
		default:
			s.unit.Module, s.unit.Copied = module, copied
		}
		modules = append(modules, module)
	}
	return modules
}

// findDependencies reads the dependency blocks and, for the unit's own config,
// the dependencies blocks, which only give an order.
func (s *scope) findDependencies(own bool) {
	type dependency struct{ path, enabled attribute }
	byLabel := map[string]dependency{}
	deep := s.mergesDeeply()
	for _, layer := range s.layers() {
		for _, b := range layer.doc.root.all("dependency") {
			d := byLabel[b.label]
			if !deep {
				d = dependency{}
			}
			if expr := b.attributes["config_path"]; expr != nil {
				d.path = attribute{layer, expr}
			}
			if expr := b.attributes["enabled"]; expr != nil {
				d.enabled = attribute{layer, expr}
			}
			byLabel[b.label] = d
		}
		for _, b := range layer.doc.root.all("dependencies") {
			if expr := b.attributes["paths"]; own {
				certain := layer.Value(expr).IsWhollyKnown()
				layer.eachItem(expr, func(given string) { layer.dependOn(lineOf(expr), given, certain) })
			}
		}
	}
	for _, label := range sortedKeys(byLabel) {
		d := byLabel[label]
		enabled, certain := true, true
		if d.enabled.expr != nil && !d.enabled.Value(d.enabled.expr).IsNull() {
			enabled, certain = truthOf(d.enabled.Value(d.enabled.expr))
		}
		if d.path.expr == nil || certain && !enabled {
			continue
		}
		choices := d.path.choices(d.path.expr, maxChoices)
		for _, given := range choices {
			d.path.dependOn(lineOf(d.path.expr), given, own && certain && len(choices) == 1)
		}
	}
}

func (s *scope) dependOn(line int, given string, certain bool) {
	at := site{line: line, subject: "the dependency's directory", guarded: !certain}
	dir, ok := locate(s.dir, given)
	if ok && s.isFile(dir) {
		dir = path.Dir(dir)
	}
	switch {
	case hasHole(given):
		s.unit.UnknownDependency = fmt.Sprintf("%s:%d", s.name, line)
	case !ok:
		s.complain(at, errEscapes)
	case !s.files.IsDir(dir):
		// The change that removes a dependency, or brings it back, concerns this unit.
		s.claim(path.Join(dir, "terragrunt.hcl"))
		s.complain(at, errMissing)
	case dir != s.unitDir:
		s.unit.Dependencies = append(s.unit.Dependencies, dir)
		if certain {
			s.unit.Direct = append(s.unit.Direct, dir)
		}
	}
}

func (s *scope) findEngine() {
	// An engine block names the plugin that runs it, such as terragrunt-engine-opentofu.
	if plugin, ok := s.inherited("engine", "source"); ok && strings.Contains(path.Base(plugin.text(plugin.expr)), "opentofu") {
		s.unit.Engine = stack.Tofu
	}
	if binary, ok := s.inherited("", "terraform_binary"); ok {
		name := binary.text(binary.expr)
		switch base := path.Base(name); {
		case strings.Contains(base, string(stack.Tofu)):
			s.unit.Engine = stack.Tofu
		case strings.Contains(base, string(stack.Terraform)):
			s.unit.Engine = stack.Terraform
		case name != "":
			s.unit.UnknownEngine = fmt.Sprintf("%s:%d", binary.name, lineOf(binary.expr))
		}
	}
	if constraint, ok := s.inherited("", "terraform_version_constraint"); ok {
		if s.unit.Constraint, ok = hclsafe.Text(constraint.Value(constraint.expr)); !ok {
			constraint.warn(lineOf(constraint.expr), "terraform_version_constraint cannot be worked out; set version")
		}
	}
}
