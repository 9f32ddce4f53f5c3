package command

import (
	"regexp"
	"strings"
	"unicode"
)

// dashes are the hyphen and what keyboards and editors make of one or two.
// The hyphen is last, so that it makes no range in a character class.
const dashes = "‐‑‒–—―−-"

// straighten undoes what phones and editors do to a character. It gives -1 for
// one that is invisible.
func straighten(r rune) rune {
	switch {
	case r == '\n':
		return r
	case r == '\r', r == '\u2028', r == '\u2029':
		return '\n'
	case strings.ContainsRune("“”„‟«»", r):
		return '"'
	case strings.ContainsRune("‘’‚‛", r):
		return '\''
	case unicode.IsSpace(r):
		return ' '
	case unicode.Is(unicode.Cf, r):
		return -1
	}
	return r
}

var (
	bullet      = regexp.MustCompile(`^(?:[-*+•]|\d+[.)]) +`)
	openingMark = regexp.MustCompile("^(?:`+|\\*+|_+)")
	optionStart = regexp.MustCompile("^[\"'`\\\\]?(?:[" + dashes + "]{1,2} +[\"']?)?[" + dashes + `]{1,2}\pL`)
)

// unmark removes the code marks, bold or italics that s begins with.
func unmark(s string) string {
	// Bold around code is as deep as people nest them.
	for range 3 {
		mark := openingMark.FindString(s)
		inner, after, closed := cutClosingMark(s[len(mark):], mark)
		if !closed {
			break
		}
		if after == "." {
			after = ""
		}
		s = strings.TrimSpace(inner + after)
	}
	return s
}

// cutClosingMark finds the mark that ends a word, as Markdown would. Of the
// stars in "prod/***" it takes the last ones.
func cutClosingMark(s, mark string) (inner, after string, closed bool) {
	const longestMark = 4
	if mark == "" || len(mark) > longestMark {
		return "", "", false
	}
	for i := 1; i < len(s); i++ {
		after, found := strings.CutPrefix(s[i:], mark)
		endsWord := after == "" || strings.IndexByte(" .,:!?", after[0]) >= 0
		if found && endsWord && (mark[0] == '`' || s[i-1] != ' ') {
			return s[:i], after, true
		}
	}
	return "", "", false
}

// cutKeyword takes the first word, in lower case and out of its marks.
func cutKeyword(s string) (keyword, rest string) {
	keyword, rest, _ = strings.Cut(unmark(s), " ")
	return strings.ToLower(keyword), strings.TrimLeft(rest, " ")
}

// beginsWithOption tells "-p app" and "-- -target=a.b" from "- looks good".
func beginsWithOption(s string) bool { return optionStart.MatchString(s) }
