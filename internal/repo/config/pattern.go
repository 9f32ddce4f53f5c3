package config

import (
	"reflect"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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

// MatchesName reports whether glob matches a stack's name. A name is not a
// path, so "*" also matches "/".
func MatchesName(glob, name string) bool {
	const slash = "\x00"
	return doublestar.MatchUnvalidated(glob, name) ||
		doublestar.MatchUnvalidated(strings.ReplaceAll(glob, "/", slash), strings.ReplaceAll(name, "/", slash))
}

var quoteGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`).Replace
