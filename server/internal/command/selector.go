package command

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/glob"

	"github.com/sluice/sluice/internal/stack"
)

// Empty reports whether the selector picks every stack.
func (s Selector) Empty() bool { return len(s.Names) == 0 && s.Dir == "" && s.Workspace == "" }

// Matches reports whether the selector picks the stack. Names and Dir match
// exactly or as globs, in which "*" also crosses "/".
func (s Selector) Matches(def stack.Definition) bool {
	hasName := func(name string) bool { return matches(name, def.Name) || matches(name, def.Address()) }
	return (len(s.Names) == 0 || slices.ContainsFunc(s.Names, hasName)) &&
		(s.Dir == "" || matches(s.Dir, def.Dir)) &&
		(s.Workspace == "" || s.Workspace == def.Workspace)
}

// Named reports whether the selector picks the stack by its exact name or directory.
func (s Selector) Named(def stack.Definition) bool {
	isName := func(name string) bool { return spells(name, def.Name) || spells(name, def.Address()) }
	return s.Matches(def) && (slices.ContainsFunc(s.Names, isName) || s.Dir != "" && spells(s.Dir, def.Dir))
}

// String returns the selector as one would type it.
func (s Selector) String() string {
	var words []string
	for _, name := range s.Names {
		words = append(words, "-p", quoteWord(name))
	}
	if s.Dir != "" {
		words = append(words, "-d", quoteWord(s.Dir))
	}
	if s.Workspace != "" {
		words = append(words, "-w", quoteWord(s.Workspace))
	}
	return strings.Join(words, " ")
}

// Quote spells a stack's name so that, after -p, it picks that stack alone.
func Quote(word string) string { return quoteWord(escapeGlob(word)) }

const wildcards = "*?"

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// escapeGlob returns the pattern that matches only name.
func escapeGlob(name string) string {
	if !strings.ContainsAny(name, wildcards) {
		return name
	}
	return globEscaper.Replace(name)
}

// spells reports whether pattern is name itself, with no wildcard at work.
func spells(pattern, name string) bool { return pattern == name || pattern == escapeGlob(name) }

func matches(pattern, name string) bool {
	if pattern == name {
		return true
	}
	return strings.ContainsAny(pattern, wildcards) && glob.MatchText(glob.QuoteExcept(pattern, wildcards+`\`), name)
}
