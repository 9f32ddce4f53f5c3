package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/suggest"
)

// Stack is all that the config says of one stack.
type Stack struct {
	// Definition has no Constraints, and an Engine only if the config names one.
	stack.Definition
	// Watch are globs, relative to Dir.
	Watch     []string
	DependsOn []Dependency
	Rollout   stack.Rollout
	Autoplan  bool
	Guards    stack.Guards
	// Error says why this stack cannot be planned as it is configured.
	Error string

	nameLine int
}

// Resolution is a config applied to the directories of one commit.
type Resolution struct {
	// Stacks are sorted by name.
	Stacks   []Stack
	Warnings []string
	// NameClash is an *Error if two stacks have one name.
	NameClash error

	defaults stackKeys
	globs    []entry
	literals map[string][]entry
}

// Resolve gives the stacks of a commit. dirs are its directories that hold
// code, each with whether discovery takes it for a stack.
func (c *Config) Resolve(dirs map[string]bool, _ func(dir string) []string) *Resolution {
	r := &Resolution{defaults: c.file.Defaults, literals: map[string][]entry{}}
	for _, e := range c.file.Stacks {
		// A directory may have a bracket in its name.
		if _, exists := dirs[e.Dir]; exists || !isGlob(e.Dir) {
			r.literals[e.Dir] = append(r.literals[e.Dir], e)
		} else {
			r.globs = append(r.globs, e)
		}
	}
	all := slices.Sorted(maps.Keys(dirs))
	var stackDirs []string
	for _, dir := range all {
		if dirs[dir] || len(r.literals[dir]) > 0 {
			stackDirs = append(stackDirs, dir)
			for _, layers := range r.layersOf(dir) {
				r.Stacks = append(r.Stacks, expand(dir, layers)...)
			}
		}
	}
	slices.SortStableFunc(r.Stacks, func(a, b Stack) int { return cmp.Compare(a.Name, b.Name) })
	r.NameClash = findNameClash(r.Stacks)

	for _, e := range c.file.Stacks {
		if _, exists := dirs[e.Dir]; exists || slices.ContainsFunc(stackDirs, e.matches) {
			continue
		}
		warning := fmt.Sprintf("%s:%d: dir %q matches no stack", Filename, e.lineOf("dir"), e.Dir)
		if near := suggest.Near(e.Dir, all, 1); len(near) > 0 && !isGlob(e.Dir) {
			warning += fmt.Sprintf("; did you mean %q?", near[0])
		}
		r.Warnings = append(r.Warnings, warning)
	}
	return r
}

// GuardsOf gives the strictest guards that the config sets for dir, whether or
// not the directory exists.
func (r *Resolution) GuardsOf(dir string) stack.Guards {
	variants := r.layersOf(dir)
	guards := guardsOf(variants[0])
	for _, layers := range variants[1:] {
		guards = guards.And(guardsOf(layers))
	}
	return guards
}

// matches leaves the root to "." and "**": it is not one of the directories in "*".
func (e entry) matches(dir string) bool {
	return (dir != "." || e.Dir == "**") && doublestar.MatchUnvalidated(e.Dir, dir)
}

// layersOf gives the keys that hold for dir, weakest first: once for each entry
// that names it, or just once if there is none.
func (r *Resolution) layersOf(dir string) [][]stackKeys {
	shared := []stackKeys{r.defaults}
	for _, e := range r.globs {
		if e.matches(dir) {
			shared = append(shared, e.stackKeys)
		}
	}
	if len(r.literals[dir]) == 0 {
		return [][]stackKeys{shared}
	}
	var variants [][]stackKeys
	for _, e := range r.literals[dir] {
		variants = append(variants, append(slices.Clip(shared), e.stackKeys))
	}
	return variants
}

func guardsOf(layers []stackKeys) stack.Guards {
	guards := stack.DefaultGuards()
	for _, layer := range layers {
		guards = layer.Override(guards)
	}
	return guards
}

func flatten(layers []stackKeys) stackKeys {
	flat := stackKeys{Vars: map[string]variable{}, BackendConfig: map[string]string{}}
	for _, layer := range layers {
		flat.Name = cmp.Or(layer.Name, flat.Name)
		flat.Engine = cmp.Or(layer.Engine, flat.Engine)
		flat.Version = cmp.Or(layer.Version, flat.Version)
		flat.Autoplan = cmp.Or(layer.Autoplan, flat.Autoplan)
		if layer.Workspace != "" || layer.Workspaces != nil {
			flat.Workspace, flat.Workspaces = layer.Workspace, layer.Workspaces
		}
		if layer.VarFiles != nil {
			flat.VarFiles = layer.VarFiles
		}
		if layer.BackendConfigFiles != nil {
			flat.BackendConfigFiles = layer.BackendConfigFiles
		}
		flat.Watch = append(flat.Watch, layer.Watch...)
		maps.Copy(flat.Vars, layer.Vars)
		maps.Copy(flat.BackendConfig, layer.BackendConfig)
	}
	return flat
}

// expand gives one stack for each workspace.
func expand(dir string, layers []stackKeys) []Stack {
	keys := flatten(layers)
	workspaces := keys.Workspaces
	if workspaces == nil {
		workspaces = []string{cmp.Or(keys.Workspace, stack.DefaultWorkspace)}
	}
	var stacks []Stack
	for _, workspace := range workspaces {
		s := Stack{
			Definition: stack.Definition{Dir: dir, Engine: keys.Engine, Version: strings.TrimPrefix(keys.Version, "v")},
			Autoplan:   keys.Autoplan == nil || *keys.Autoplan,
			Guards:     guardsOf(layers),
			nameLine:   layers[len(layers)-1].lineOf("name"),
		}
		name := strings.ReplaceAll(keys.Name, "{dir}", dir)
		s.Workspace = strings.NewReplacer("{dir}", dir, "{name}", cmp.Or(name, dir)).Replace(workspace)
		switch {
		case name == "":
			s.Name = s.Address()
		case keys.Workspaces != nil && !strings.Contains(name, "{workspace}") && s.Workspace != stack.DefaultWorkspace:
			s.Name = name + ":" + s.Workspace
		default:
			s.Name = strings.ReplaceAll(name, "{workspace}", s.Workspace)
		}
		s.fill(keys)
		s.Error = s.findMistake(layers)
		stacks = append(stacks, s)
	}
	return stacks
}

// fill sets the values in which placeholders expand.
func (s *Stack) fill(keys stackKeys) {
	placeholders := strings.NewReplacer("{dir}", s.Dir, "{name}", s.Name, "{workspace}", s.Workspace)
	paths := func(templates []string) (expanded []string) {
		for _, template := range templates {
			expanded = append(expanded, path.Clean(placeholders.Replace(template)))
		}
		return expanded
	}
	s.VarFiles, s.BackendConfigFiles, s.Watch = paths(keys.VarFiles), paths(keys.BackendConfigFiles), paths(keys.Watch)
	for _, name := range slices.Sorted(maps.Keys(keys.Vars)) {
		s.Vars = append(s.Vars, stack.Setting{Name: name, Value: keys.Vars[name].render(placeholders)})
	}
	for _, name := range slices.Sorted(maps.Keys(keys.BackendConfig)) {
		s.BackendConfig = append(s.BackendConfig, stack.Setting{Name: name, Value: placeholders.Replace(keys.BackendConfig[name])})
	}
}

// findMistake checks what depends on the directory or on a placeholder.
func (s *Stack) findMistake(layers []stackKeys) string {
	at := func(bad *badValue, keys ...string) string {
		mistake := &Error{File: Filename, Message: bad.Error()}
		for _, layer := range layers {
			if layer.source != nil && slices.ContainsFunc(layer.source.pairs, func(p pair) bool { return slices.Contains(keys, p.key) }) {
				mistake.Line = layer.lineOf(keys...)
			}
		}
		return mistake.Error()
	}
	// This is Terraform's own rule, and one for what it would read as an option.
	if s.Workspace == "" || url.PathEscape(s.Workspace) != s.Workspace || strings.ContainsAny(s.Workspace[:1], "-.") {
		return at(&badValue{"workspace", s.Workspace, `is not valid; use letters, digits, "-" and "_"`}, "workspace", "workspaces")
	}
	for _, list := range []struct {
		key   string
		paths []string
	}{{"var_files", s.VarFiles}, {"backend_config_files", s.BackendConfigFiles}, {"watch", s.Watch}} {
		for _, name := range list.paths {
			if path.IsAbs(name) || Escapes(path.Join(s.Dir, name)) {
				return at(&badValue{list.key, name, "leaves the repository"}, list.key)
			}
		}
	}
	return ""
}

func findNameClash(sorted []Stack) error {
	for i := 1; i < len(sorted); i++ {
		if a, b := sorted[i-1], sorted[i]; a.Name == b.Name {
			return &Error{File: Filename, Line: max(a.nameLine, b.nameLine), Message: fmt.Sprintf(
				"two stacks are named %q (%s and %s); give each its own name", a.Name, a.Address(), b.Address())}
		}
	}
	return nil
}
