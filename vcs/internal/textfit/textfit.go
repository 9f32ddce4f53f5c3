// Package textfit makes text fit a forge's short fields.
package textfit

import "strings"

// Line returns text as one line of at most limit characters. It drops characters
// of four bytes, which GitHub refuses in a status and older MySQL cannot store.
func Line(text string, limit int) string {
	narrow := strings.Map(func(r rune) rune {
		if r > 0xFFFF || r == 0 {
			return -1
		}
		return r
	}, text)
	line := []rune(strings.Join(strings.Fields(narrow), " "))
	if len(line) > limit {
		return string(line[:limit-1]) + "…"
	}
	return string(line)
}
