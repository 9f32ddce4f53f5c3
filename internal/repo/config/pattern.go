package config

import (
	"reflect"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/glob"
)

// pattern is text that names stacks, and keeps its line in case it names none.
type pattern struct {
	text string
	line int
}

func (p *pattern) decodeNode(n *node, key string) *Error {
	p.line = n.line
	return decodeScalar(n, key, reflect.ValueOf(&p.text).Elem())
}

func texts(patterns []pattern) []string {
	var all []string
	for _, p := range patterns {
		all = append(all, p.text)
	}
	return all
}

// MatchesName reports whether a pattern matches a stack's name. A name is not a
// path, so "*" also matches "/".
func MatchesName(pattern, name string) bool {
	return doublestar.MatchUnvalidated(pattern, name) || glob.MatchText(pattern, name)
}
