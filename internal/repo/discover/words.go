package discover

import (
	"regexp"
	"strings"
	"unicode"
)

const maxPathLength = 1024

// word is a part of a string that may be a path.
type word struct {
	text string
	role role
}

// shellExpansion matches what a shell would replace.
var shellExpansion = regexp.MustCompile(`\*+/?|\$\{?\w+\}?`)

// appendWords adds what may be paths in a string, which may be a command.
func appendWords(words []word, text string, as role) []word {
	if !strings.ContainsAny(text, "./") && as < rolePath {
		return words
	}
	if strings.IndexFunc(text, separatesWords) < 0 {
		return appendWord(words, text, as)
	}
	// A path may have a space in it.
	if !strings.Contains(text, "\n") {
		words = appendWord(words, text, as)
	}
	for part := range strings.FieldsFuncSeq(strings.ReplaceAll(text, "file://", " "), separatesWords) {
		if strings.ContainsAny(part, "./") {
			words = appendWord(words, strings.TrimPrefix(part, "@"), min(as, rolePath))
		}
	}
	return words
}

func separatesWords(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\"'`;|&()<>=,:", r)
}

func appendWord(words []word, text string, as role) []word {
	if text == "" || len(text) > maxPathLength || text[0] == '/' && !strings.HasPrefix(text, checkoutRoot) {
		return words
	}
	return append(words, word{text, as})
}

// isExplicit reports whether a text could hardly be anything but a path.
func isExplicit(text string) bool {
	return text == ".." || strings.HasPrefix(text, "./") || strings.Contains(text, "../") || strings.HasPrefix(text, checkoutRoot)
}
