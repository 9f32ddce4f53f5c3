package secret

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// reach is where a value is masked. Each takes in those before it.
type reach int

const (
	// afterSecretName is as in `password = "admin"` or `--pin 12`.
	afterSecretName reach = iota
	// asValue is as all of an attribute's value or of a list's element.
	asValue
	// asWord is wherever no letter or digit touches it, and it is no name.
	asWord
	anywhere
)

const (
	maxCommonLength = 3
	// From minAnywhere on, a value that is no word or number is not part of another by chance.
	minAnywhere   = 6
	maxCommonLine = 64
	contextLength = 200
)

//go:embed common.txt
var commonText string

// commonWords are the words and numbers that configurations and the engines' own texts are full of.
var commonWords = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(commonText) {
		words[word] = true
	}
	return words
})

var (
	wordOrNumber = regexp.MustCompile(`^([A-Za-z][a-z]{0,11}|[A-Z]{1,12}|-?[\d.]{1,8})$`)
	region       = regexp.MustCompile(`^[a-z]{2,12}(-gov)?-(north|south|east|west|central){1,2}-?\d-?[a-z]?$`)
	settingLine  = regexp.MustCompile(`^"?(\w+)"?(?:: | = )"?([\w.-]*)"?,?$`)

	// The text before a value ends in one of these, but for a quote.
	assignment   = regexp.MustCompile(`(?:^|[^\w.:/-])([\w.-]+)\\?["']?[ \t]*[=:][ \t]*$`)
	replacement  = regexp.MustCompile(`^[ \t~+-]*(?:"?([\w.-]+)"? *= )?.* -> $`)
	element      = regexp.MustCompile(`(^[ \t]*[~+-]?|(^|[^\w"\]])\[|["\d],)[ \t]*$`)
	precedingArg = regexp.MustCompile(`(-*)([\w.-]+) $`)
	valueEnd     = regexp.MustCompile(`^([,;&\]})"'\\]| ->| #|[ \t\r]*$)`)

	blockHeader = regexp.MustCompile(`^[ <=/~+-]*(resource|data) "([\w-]+" ")?$`)
	lineStart   = regexp.MustCompile(`^[ ~+-]*$`)
	nameEnd     = regexp.MustCompile(`^ += `)
)

// Common reports whether ordinary text is likely to have a value too: a frequent word,
// a region, anything very short, or a line such as "enabled: true" that is made of those.
func Common(value string) bool {
	if len(value) > maxCommonLine {
		return false
	}
	if match := settingLine.FindStringSubmatch(value); match != nil {
		return Common(match[1]) && !namesValue(match[1]) && Common(match[2])
	}
	return utf8.RuneCountInString(value) <= maxCommonLength || commonWords()[strings.ToLower(value)] || region.MatchString(value)
}

func reachOf(value string, ifCommon reach) reach {
	switch {
	case Common(value):
		return ifCommon
	case len(value) < minAnywhere || wordOrNumber.MatchString(value):
		return asWord
	}
	return anywhere
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// covers reports whether the literal, found as value between before and after, is to be masked there.
func (l literal) covers(before, value, after string) bool {
	if l.reach == anywhere {
		return true
	}
	previous, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	escaped := len(before) > 1 && before[len(before)-2] == '\\'
	if isWordRune(previous) && !escaped || isWordRune(next) {
		return false
	}
	before = before[max(0, len(before)-contextLength):]
	before = before[strings.LastIndexByte(before, '\n')+1:]
	after, _, _ = strings.Cut(after[:min(len(after), contextLength)], "\n")
	if l.reach == asWord {
		return !isPartOfName(before, value, after)
	}
	name, whole, found := nameBefore(before, after)
	return found && (namesValue(name) || whole && (l.reach == asValue && name != "id" || slices.Contains(l.names, name)))
}

// isPartOfName tells a word in an address, a block's header or an attribute's name, and a number in an id, a date or an index.
func isPartOfName(before, value, after string) bool {
	const hex = "0123456789abcdef"
	ends := func(text, marks, class string) bool {
		return len(text) > 1 && strings.Contains(marks, text[len(text)-1:]) && strings.Contains(class, text[len(text)-2:len(text)-1])
	}
	const identifier = "abcdefghijklmnopqrstuvwxyz0123456789_"
	if !strings.ContainsFunc(value, unicode.IsLetter) {
		continues := len(after) > 1 && (after[0] == '-' || after[0] == '.') && strings.Contains(hex, after[1:2])
		return ends(before, "-.", hex) || continues || ends(before, "[", identifier)
	}
	return wordOrNumber.MatchString(value) &&
		(ends(before, ".", identifier) || blockHeader.MatchString(before) || lineStart.MatchString(before) && nameEnd.MatchString(after))
}

// nameBefore returns the name that a value stands under, and whether nothing else stands there with it.
func nameBefore(before, after string) (name string, whole, found bool) {
	quoted := false
	for _, quote := range []string{`\"`, `"`, `'`} {
		if !quoted && strings.HasSuffix(before, quote) && strings.HasPrefix(after, quote) {
			before, after, quoted = before[:len(before)-len(quote)], after[len(quote):], true
		}
	}
	whole = valueEnd.MatchString(after)
	if match := assignment.FindStringSubmatch(before); match != nil {
		return match[1], whole || quoted, whole || quoted || !strings.HasSuffix(before, ": ")
	}
	if match := replacement.FindStringSubmatch(before); match != nil {
		return match[1], whole, true
	}
	if match := precedingArg.FindStringSubmatch(before); match != nil && (quoted || match[1] != "") && !element.MatchString(before) {
		return match[2], false, !blockHeader.MatchString(before + `"`)
	}
	return "", whole, element.MatchString(before)
}
