// Package glob fits doublestar, Sluice's one glob matcher, to patterns that are not on paths.
// A pattern on paths goes to doublestar as it is.
package glob

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// MatchText reports whether a pattern matches a text in which "/" is a character
// like any other, so that "*" and "?" match it too. A malformed pattern matches nothing.
func MatchText(pattern, text string) bool {
	const slash = "\x00"
	matched, _ := doublestar.Match(strings.ReplaceAll(pattern, "/", slash), strings.ReplaceAll(text, "/", slash))
	return matched
}

// Quote returns the pattern that matches only text.
func Quote(text string) string { return QuoteExcept(text, "") }

// QuoteExcept translates a pattern of a smaller dialect, in which only the characters in
// special have their meaning and "**" means "*". Special may hold "*", "?" and a backslash.
func QuoteExcept(pattern, special string) string {
	var quoted strings.Builder
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		switch isSpecial := strings.IndexByte(special, c) >= 0; {
		case isSpecial && c == '*' && strings.HasPrefix(pattern[i+1:], "*"):
			continue
		case isSpecial && c == '\\' && i+1 < len(pattern):
			quoted.WriteByte(c)
			i++
		case !isSpecial && strings.IndexByte(`*?[]{}\`, c) >= 0:
			quoted.WriteByte('\\')
		}
		quoted.WriteByte(pattern[i])
	}
	return quoted.String()
}
