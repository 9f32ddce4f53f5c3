package comment

import (
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	zeroWidthSpace = "\u200b"
	punctuation    = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
)

var (
	// referenceStart matches how a mention, a reference, a bare link or an
	// emoji begins on any of the forges.
	referenceStart = regexp.MustCompile(`(?i)@|[#!~%&$^][\pL\pN"_]|:/|www\.|gh-\d|\B:[\w+-]`)
	listNumber     = regexp.MustCompile(`^(\d+)([.)](?: |$))`)
)

// Text returns foreign text for use within a line. It cannot format, link,
// mention, reference, hold HTML, end a table cell or start a quick action.
func Text(s string) Markdown {
	runes := []rune(breakReferences(strings.TrimSpace(oneLine(s))))
	inWord := func(i int) bool {
		return i >= 0 && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	var out strings.Builder
	for i, r := range runes {
		switch {
		case r == '_' && inWord(i-1) && inWord(i+1):
			// An underscore within a word never formats.
		case strings.ContainsRune("\\`*_[]<>|~&$#!{", r), i == 0 && strings.ContainsRune(punctuation, r):
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return Markdown(listNumber.ReplaceAllString(out.String(), `$1\$2`))
}

// breakReferences splits what a forge would link. Escapes are not enough:
// forges look for mentions and references in the rendered text.
func breakReferences(s string) string {
	var out strings.Builder
	for {
		at := referenceStart.FindStringIndex(s)
		if at == nil {
			return out.String() + s
		}
		// Every match begins with an ASCII character.
		out.WriteString(s[:at[0]+1] + zeroWidthSpace)
		s = s[at[0]+1:]
	}
}

// Code returns foreign text as a code span, with the guarantees of Text. Two
// spans need something between them, or their marks run together.
func Code(s string) Markdown {
	s = oneLine(s)
	if strings.TrimSpace(s) == "" {
		return "` `"
	}
	// No spelling of "|" in a span reads the same in a table and outside one,
	// and "]:" in a link's label would turn the line into a link definition.
	if strings.Contains(s, "|") || strings.Contains(s, "]:") {
		return "<code>" + Text(s) + "</code>"
	}
	mark := strings.Repeat("`", longestBacktickRun(s)+1)
	if strings.Trim(s, "` ") != s {
		s = " " + s + " "
	}
	return Markdown(mark + s + mark)
}

func longestBacktickRun(s string) int {
	longest, run := 0, 0
	for _, r := range s {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

// htmlCode is Code for the inside of an HTML element, where Markdown is not read.
func htmlCode(s string) Markdown {
	return Markdown("<code>" + html.EscapeString(breakReferences(oneLine(s))) + "</code>")
}

// Link returns a link, or just the label if url is not an http or https address.
func Link(label Markdown, url string) Markdown {
	if !linkable(url) {
		return label
	}
	var target strings.Builder
	for _, b := range []byte(url) {
		if b <= ' ' || b > '~' || strings.IndexByte("\"'()<>\\`|", b) >= 0 {
			fmt.Fprintf(&target, "%%%02X", b)
		} else {
			target.WriteByte(b)
		}
	}
	return "[" + label + "](" + Markdown(target.String()) + ")"
}

func linkable(url string) bool {
	return strings.HasPrefix(url, "https://") || strings.HasPrefix(url, "http://")
}

// Join is strings.Join for Markdown. The separator is Sluice's own text.
func Join(parts []Markdown, sep string) Markdown {
	var out strings.Builder
	for i, part := range parts {
		if i > 0 {
			out.WriteString(sep)
		}
		out.WriteString(string(part))
	}
	return Markdown(out.String())
}

// CodeList spells up to limit names, and at least one, as in "`a`, `b` and 3 more".
func CodeList(names []string, limit int) Markdown { return Names(names, limit).Markdown }

// Format is fmt.Sprintf with %s only. The format is Sluice's own text.
func Format(format string, args ...Markdown) Markdown {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	return Markdown(fmt.Sprintf(format, values...))
}

// Count returns a number with its noun, as in "1 stack" and "3 stacks".
func Count(n int, noun string) Markdown {
	stem, endsInY := strings.CutSuffix(noun, "y")
	switch {
	case n == 1:
	case endsInY && strings.TrimRight(stem, "aeiou") == stem:
		noun = stem + "ies"
	default:
		noun += "s"
	}
	return number(n) + " " + Markdown(noun)
}

func number(n int) Markdown { return Markdown(strconv.Itoa(n)) }

const (
	fence = "```"
	// blockBytes lets a reply hold a Block within the smallest comment limit.
	blockBytes = 3000
	// cutMarkBytes is room for the line that marks a cut.
	cutMarkBytes = 48
	// longLineBytes is the length from which a line is cut rather than left out.
	longLineBytes = 200
)

// Block returns foreign text as a fenced block that the text cannot close, cut
// to about 3,000 bytes. It brings its own line breaks, so it can follow
// anything in a paragraph.
func Block(s string) Markdown { return "\n" + textBlock(s, blockBytes) + "\n" }

func textBlock(s string, limit int) Markdown {
	body, _ := fencedLines(s, limit, func(line string) string { return line })
	return fenced("text", body)
}

func fenced(language, body string) Markdown {
	return Markdown(fence + language + "\n" + body + fence)
}

// fencedLines returns the lines of s, each passed through edit and made safe
// within a fence, in at most limit bytes, which must be cutMarkBytes or more.
// It edits only the lines that it has room for.
func fencedLines(s string, limit int, edit func(line string) string) (body string, cut bool) {
	var out strings.Builder
	// What is kept if a later line does not fit, which leaves room for the mark.
	kept, afterKept, next := 0, "", ""
	full := false
	for rest := strings.Trim(s, "\r\n"); rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		line = disarm(edit(clean(line)))
		size := out.Len() + len(line) + 1
		if !full && size > limit-cutMarkBytes {
			full, kept, afterKept, next = true, out.Len(), rest, line
		}
		if size > limit {
			body = out.String()[:kept]
			if room := limit - cutMarkBytes - kept - 1; len(next) > longLineBytes && room > cutMarkBytes {
				body += clip(next, room) + "\n"
			}
			left := Count(strings.Count(afterKept, "\n")+1, "line")
			return body + ellipsis + " " + string(left) + " cut\n", true
		}
		out.WriteString(line)
		out.WriteByte('\n')
		rest = after
	}
	return out.String(), false
}

// disarm keeps a line from closing the fence or being a quick action. A longer
// fence would not do, because old GitLab versions know only the short one.
func disarm(line string) string {
	switch {
	case strings.HasPrefix(line, "/"):
		return " " + line
	case strings.HasPrefix(strings.TrimSpace(line), fence):
		return zeroWidthSpace + line
	}
	return line
}

const ellipsis = "…"

// terminalEscape matches colour and cursor sequences, and those that set a
// title or a hyperlink.
var terminalEscape = regexp.MustCompile("\x1b(?:\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b\n]*(?:\a|\x1b\\\\)|[ -/]*[0-~])")

// clean returns valid UTF-8 in which only "\n" ends a line, and nothing moves a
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
