package config

import (
	"path"
	"strings"
)

// Dependency is an entry of depends_on.
type Dependency struct {
	// Pattern is a stack's name or directory, or a glob, with placeholders expanded.
	Pattern string
	Line    int
}

// dependencies adds up the depends_on of all layers. hasSiblings says that s is
// one of several tenants or workspaces.
func (s *Stack) dependencies(layers []layer, placeholders *strings.Replacer, hasSiblings bool) []Dependency {
	var all []Dependency
	for _, l := range layers {
		for _, p := range l.DependsOn {
			text := path.Clean(placeholders.Replace(p.text))
			if Escapes(text) && !path.IsAbs(text) {
				text = path.Join(s.Dir, text)
			}
			// "All of these come after that one" is no cycle when that one is among them.
			if l.shared && (text == s.Name || text == s.Dir) || hasSiblings && text == s.Name {
				continue
			}
			all = append(all, Dependency{Pattern: text, Line: p.line})
		}
	}
	return all
}
