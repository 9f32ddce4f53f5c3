package command

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// word is one argument, without its quotes and escapes.
type word struct {
	text string
	// typed is the word as it stood in the comment.
	typed string
}

var (
	// quotedKey is a for_each key whose quotes were left unescaped within quotes.
	quotedKey     = regexp.MustCompile(`^\["[^"\s][^"]*"\]`)
	hclString     = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"`)
	unicodeEscape = regexp.MustCompile(`^\\(?:u[[:xdigit:]]{4}|U[[:xdigit:]]{8})`)
	plainWord     = regexp.MustCompile(`^(?:\.|[\pL\pN_./*][\pL\pN_./*:@+=,-]*)$`)
)

// splitWords splits a line much as a shell would, but expands nothing. Code
// marks quote too, and brackets keep the quotes and spaces within them, so
// that a.b["k"] means the same with and without quotes around it.
func splitWords(line string) ([]word, error) {
	var words []word
	for line = strings.TrimLeft(line, " "); line != ""; {
		text, rest, err := cutWord(line)
		if err != nil {
			return nil, err
		}
		words = append(words, word{text: text, typed: line[:len(line)-len(rest)]})
		line = strings.TrimLeft(rest, " ")
	}
	return words, nil
}

func cutWord(s string) (text, rest string, err error) {
	var out strings.Builder
	depth := 0
	for s != "" && (s[0] != ' ' || depth > 0) {
		piece, closed := "", true
		switch c := s[0]; {
		case c == '"' && depth > 0:
			piece = hclString.FindString(s)
			s, closed = s[len(piece):], piece != ""
		case c == '"':
			piece, s, closed = cutDoubleQuoted(s[1:])
		case c == '\'' || c == '`':
			piece, s, closed = strings.Cut(s[1:], s[:1])
		case s == `\`:
			return "", "", hint("The line ends with a backslash. Put the whole command on one line.")
		default:
			s = strings.TrimPrefix(s, `\`)
			piece, s = s[:1], s[1:]
			switch piece {
			case "[", "{":
				depth++
			case "]", "}":
				depth = max(depth-1, 0)
			}
		}
		if !closed {
			return "", "", hint("A quote is not closed. Close it, or put a backslash before it.")
		}
		out.WriteString(piece)
	}
	if depth > 0 {
		return "", "", hint("A bracket is not closed. Close it, or put the argument in quotes.")
	}
	return out.String(), s, nil
}

// cutDoubleQuoted reads up to the closing quote. It knows the escapes \", \\,
// \uXXXX and \UXXXXXXXX.
func cutDoubleQuoted(s string) (text, rest string, closed bool) {
	var out strings.Builder
	for s != "" {
		size := 1
		switch {
		case s[0] == '"':
			return out.String(), s[1:], true
		case strings.HasPrefix(s, `\"`), strings.HasPrefix(s, `\\`):
			s = s[1:]
		case s[0] == '\\' && unicodeEscape.MatchString(s):
			if r, _, tail, err := strconv.UnquoteChar(s, '"'); err == nil {
				out.WriteRune(r)
				s = tail
				continue
			}
		case s[0] == '[':
			size = max(len(quotedKey.FindString(s)), 1)
		}
		out.WriteString(s[:size])
		s = s[size:]
	}
	return "", "", false
}

// quoteWord spells text so that Parse reads it back as it is.
func quoteWord(text string) string {
	sentenceEnd := text != "." && strings.HasSuffix(text, ".")
	if plainWord.MatchString(text) && !sentenceEnd && !strings.HasPrefix(text, "**") {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case unicode.IsPrint(r) && straighten(r) == r && r != '`' && r != utf8.RuneError:
			out.WriteRune(r)
		case r > 0xffff:
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
	}
	return `"` + out.String() + `"`
}
