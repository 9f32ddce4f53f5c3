package comment

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

// terminalEscape matches colour and cursor sequences, and those that set a
// title or a hyperlink.
var terminalEscape = regexp.MustCompile("\x1b(?:\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b\n]*(?:\a|\x1b\\\\)|[ -/]*[0-~])")

// clean gives valid UTF-8 in which only "\n" ends a line, and nothing moves a
// terminal's cursor or reorders the text around it.
func clean(s string) string {
	if strings.Contains(s, "\x1b") {
		s = terminalEscape.ReplaceAllString(s, "")
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r >= ' ' && r <= '~', r == '\n', r == '\t':
			return r
		case r == '\u2028', r == '\u2029':
			return ' '
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, s)
}

var breaksToSpaces = strings.NewReplacer("\n", " ", "\t", " ")

func oneLine(s string) string { return breaksToSpaces.Replace(clean(s)) }

// firstLine skips blank lines and the frame that Terraform draws around a diagnostic.
func firstLine(s string) string {
	for line := range strings.Lines(s) {
		if line = strings.Trim(clean(line), " \t\n╷│╵"); line != "" {
			return line
		}
	}
	return ""
}

// clip shortens s to at most limit bytes, and marks the cut.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit - len(ellipsis)
	if end < 0 {
		return ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

var instanceKey = regexp.MustCompile(`\[\\?"(?:[^"\\]|\\.)*(?:"\]?|\\?$)`)

// hideKeys masks for_each keys, which are often the names of customers or people.
func hideKeys(s string) string { return instanceKey.ReplaceAllString(oneLine(s), "["+ellipsis+"]") }
