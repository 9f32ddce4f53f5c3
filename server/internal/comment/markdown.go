package comment

import (
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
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

// Text gives foreign text for use within a line. It cannot format, link,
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

// Code gives foreign text as a code span, with the guarantees of Text. Two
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

// Link gives a link, or just the label if url is not an http or https address.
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

// CodeList gives up to limit names, and at least one, as in "`a`, `b` and 3 more".
func CodeList(names []string, limit int) Markdown { return list(names, limit, Code) }

func list(names []string, limit int, spell func(string) Markdown) Markdown {
	var parts []Markdown
	for _, name := range names[:min(len(names), max(limit, 1))] {
		parts = append(parts, spell(name))
	}
	if rest := len(names) - len(parts); rest > 0 {
		parts = append(parts, number(rest)+" more")
	}
	if last := len(parts) - 1; last > 0 {
		return Join(parts[:last], ", ") + " and " + parts[last]
	}
	return Join(parts, "")
}

// Format is fmt.Sprintf with %s only. The format is Sluice's own text.
func Format(format string, args ...Markdown) Markdown {
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	return Markdown(fmt.Sprintf(format, values...))
}

// Count gives a number with its noun, as in "1 stack" and "3 stacks".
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
