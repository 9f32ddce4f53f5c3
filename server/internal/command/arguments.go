package command

import (
	"regexp"
	"strings"

	"github.com/sluice/sluice/server/internal/comment"
)

// option is a word that begins with a dash.
type option struct {
	// name is in lower case, with no dashes before it.
	name     string
	value    string
	hasValue bool
	// long is set unless it was typed with one plain dash.
	long bool
}

var (
	optionWord = regexp.MustCompile(`(?s)^[` + dashes + `]{1,2}(\pL[\pL\pN_` + dashes + `]*)(.*)$`)
	anyDash    = regexp.MustCompile(`[` + dashes + `]`)
	boldWord   = regexp.MustCompile(`^\*\*([^*/].*)\*\*$`)
)

func readOption(text string) (option, bool) {
	parts := optionWord.FindStringSubmatch(text)
	if parts == nil {
		return option{}, false
	}
	value, hasValue := strings.CutPrefix(parts[2], "=")
	name := anyDash.ReplaceAllString(strings.ToLower(parts[1]), "-")
	return option{name: name, value: value, hasValue: hasValue, long: !strings.HasPrefix(text, "-"+parts[1])}, hasValue || value == ""
}

func (o option) echo() comment.Markdown {
	if o.long {
		return echo("--" + o.name)
	}
	return echo("-" + o.name)
}

func asksForHelp(text string) bool {
	o, ok := readOption(text)
	return ok && (o.name == "h" || o.name == "help")
}

// isSeparator also knows the single long dash that phones make of "--".
func isSeparator(text string) bool {
	return text != "" && text != "-" && strings.Trim(text, dashes) == ""
}

// arguments are the words that are still to be read.
type arguments []word

func (a *arguments) take() word {
	next := (*a)[0]
	*a = (*a)[1:]
	return next
}

// valueOf takes an option's value, which is never blank and never the next option.
func (a *arguments) valueOf(o option) (string, error) {
	given := word{text: o.value, typed: o.value}
	if !o.hasValue && len(*a) > 0 && strings.IndexAny((*a)[0].typed, dashes) != 0 {
		given = a.take()
	}
	value := given.text
	// As a glob, a name in bold would pick every name that contains it.
	if boldWord.MatchString(given.typed) {
		value = boldWord.ReplaceAllString(value, "$1")
	}
	if strings.TrimSpace(value) == "" {
		return "", hint("%s needs a value. Put one after it, on the same line.", o.echo())
	}
	return value, nil
}
