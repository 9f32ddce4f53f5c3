package command

import (
	"strings"
)

const wildcards = "*?"

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`)

// escapeGlob gives the pattern that matches only name.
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
	return strings.ContainsAny(pattern, wildcards) && matchGlob([]rune(pattern), []rune(name))
}

// matchGlob goes back only to the last "*", so no pattern takes more than
// len(pattern)*len(name) steps.
func matchGlob(pattern, name []rune) bool {
	p, n := 0, 0
	afterStar, starEnd := -1, 0
	for n < len(name) {
		rest := pattern[p:]
		switch {
		case len(rest) > 0 && rest[0] == '*':
			p++
			afterStar, starEnd = p, n
		case len(rest) > 1 && rest[0] == '\\' && rest[1] == name[n]:
			p, n = p+2, n+1
		case len(rest) > 0 && rest[0] != '\\' && (rest[0] == '?' || rest[0] == name[n]):
			p, n = p+1, n+1
		case afterStar >= 0:
			starEnd++
			p, n = afterStar, starEnd
		default:
			return false
		}
	}
	return strings.Trim(string(pattern[p:]), "*") == ""
}
