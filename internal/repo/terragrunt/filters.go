package terragrunt

import (
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// The files that narrow down `terragrunt run --all` in their directory.
const (
	ExcludesFile = ".terragrunt-excludes"
	FiltersFile  = ".terragrunt-filters"
)

// Filtered reports whether the text of such a file leaves out the unit at dir, which is
// from the file's directory. If it does not, doubtLine is that of a filter that may, or 0.
func Filtered(filename, text, dir string) (leftOut bool, doubtLine int) {
	var restricted, admitted bool
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		query, negated := strings.CutPrefix(line, "!")
		if filename == ExcludesFile {
			query, negated = line, true
		}
		if !negated {
			// What cannot be worked out, such as "what has changed", is taken to admit the unit.
			restricted, admitted = true, admitted || mayMatchAll(query, dir)
			continue
		}
		if matches, known := matchTerm(query, dir); matches {
			return true, 0
		} else if !known {
			doubtLine = i + 1
		}
	}
	return restricted && !admitted, doubtLine
}

func mayMatchAll(query, dir string) bool {
	for term := range strings.SplitSeq(query, "|") {
		term, negated := strings.CutPrefix(strings.TrimSpace(term), "!")
		if matches, known := matchTerm(term, dir); known && matches == negated {
			return false
		}
	}
	return true
}

// otherSyntax finds an attribute, an operator, a Git range or an absolute path.
var otherSyntax = regexp.MustCompile(`[=|!^(]|\.\.\.|^[\[/]`)

// matchTerm knows paths, names and types.
func matchTerm(term, dir string) (matches, known bool) {
	term = strings.TrimSpace(term)
	if kind, isType := strings.CutPrefix(term, "type="); isType && kind == "unit" {
		return true, true
	}
	glob, isName := strings.CutPrefix(term, "name=")
	isBraced := !isName && strings.HasPrefix(glob, "{") && strings.HasSuffix(glob, "}")
	if isBraced {
		glob = glob[1 : len(glob)-1]
	}
	const maxWildcards = 12
	if otherSyntax.MatchString(glob) || !doublestar.ValidatePattern(glob) || strings.Count(glob, "*")+3*strings.Count(glob, "{") > maxWildcards {
		return false, false
	}
	if isName || !isBraced && !strings.Contains(glob, "/") && glob != "." {
		return doublestar.MatchUnvalidated(glob, path.Base(dir)), true
	}
	// To Terragrunt, "a/**" is only what is below a.
	if glob = path.Clean(glob); strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	return doublestar.MatchUnvalidated(glob, dir), true
}
