package output

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/internal/secret"
)

var (
	snippetSource = regexp.MustCompile(`^  on (.+) line \d+(, in .*)?:$`)
	snippetLine   = regexp.MustCompile(`^ *\d+: `)
	// Terraform drew this margin with a bar before 0.15.
	expressionValue = regexp.MustCompile(`^( +[│|] (?:\S.*? is "|var\..*? is -?\d))`)
)

// diagnostics follows the engine's errors and warnings through a stream, to
// mask the values of variables in them.
type diagnostics struct {
	inside bool
	// valueSnippet is set while the source being shown is a file of values.
	valueSnippet bool
	// shown masks the values that this diagnostic has shown, which its message tends to repeat.
	shown *secret.Masker
}

func isHeading(line string) bool {
	return strings.HasPrefix(line, "Error: ") || strings.HasPrefix(line, "Warning: ")
}

// isProse reports whether a line is of the kind that the engine wraps.
func (d *diagnostics) isProse(line string) bool {
	return d.inside && line != "" && line[0] != ' ' && line != "Outputs:" && !isHeading(line)
}

func (d *diagnostics) mask(line string, quoted *secret.Masker, valueFiles []string) string {
	if isHeading(line) {
		*d = diagnostics{inside: true}
	}
	// Without colour, nothing marks a diagnostic's end.
	if line == "Outputs:" {
		d.inside = false
	}
	if !d.inside {
		return line
	}
	if source := snippetSource.FindStringSubmatch(line); source != nil {
		d.valueSnippet = holdsValues(source[1], valueFiles)
		return line
	}
	if number := snippetLine.FindString(line); d.valueSnippet && number != "" {
		return number + secret.Masked
	}
	if match := expressionValue.FindString(line); match != "" {
		start := strings.LastIndex(match, " is ") + len(" is ")
		if value, err := strconv.Unquote(line[start:]); err == nil && environment.Maskable(value) {
			d.shown = d.shown.With(value)
		}
		return line[:start] + secret.Masked
	}
	return quoted.Mask(d.shown.Mask(line))
}

func holdsValues(source string, valueFiles []string) bool {
	return strings.HasSuffix(source, ".tfvars") || strings.HasSuffix(source, ".tfvars.json") ||
		strings.HasPrefix(source, "<value for ") || strings.HasPrefix(source, "-backend-config") ||
		slices.ContainsFunc(valueFiles, func(file string) bool { return path.Base(file) == path.Base(source) })
}
