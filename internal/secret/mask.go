package secret

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Shorter pieces of a secret, such as the braces of a JSON key file, would
// match all over ordinary text.
const (
	minLineLength   = 4
	minBase64Length = 8
)

// Masker replaces secrets in text with Masked. It is safe for concurrent use.
// A nil Masker masks nothing.
type Masker struct {
	literals []string
	patterns []*regexp.Regexp
}

// NewMasker makes a Masker for the values and for whatever the regular
// expressions match. A value is also masked line by line, and where it is
// JSON-escaped, URL-escaped or in base64. In a pattern, ^ and $ match at lines.
func NewMasker(values []string, patterns []string) (*Masker, error) {
	masker := &Masker{}
	for _, pattern := range patterns {
		// Checked as written, so that the error does not show the added flag.
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("reading the pattern to redact: %w", err)
		}
		masker.patterns = append(masker.patterns, regexp.MustCompile("(?m)"+pattern))
	}
	return masker.With(values...), nil
}

// With gives a Masker that also masks the values.
func (m *Masker) With(values ...string) *Masker {
	wider := &Masker{}
	if m != nil {
		wider.literals, wider.patterns = slices.Clone(m.literals), m.patterns
	}
	for _, value := range values {
		if trimmed := strings.TrimSpace(value); trimmed != "" {
			wider.literals = slices.Concat(wider.literals, lines(trimmed), encodings(value), encodings(trimmed))
		}
	}
	slices.Sort(wider.literals)
	wider.literals = slices.Compact(wider.literals)
	return wider
}

type span struct{ start, end int }

// Mask gives text without the secrets. Those that overlap become one mask.
func (m *Masker) Mask(text string) string {
	spans := m.find(text)
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var masked strings.Builder
	done := 0
	for _, s := range spans {
		if s.start >= done {
			masked.WriteString(text[done:s.start])
			masked.WriteString(Masked)
		}
		done = max(done, s.end)
	}
	masked.WriteString(text[done:])
	return masked.String()
}

func (m *Masker) find(text string) []span {
	if m == nil {
		return nil
	}
	var spans []span
	for _, literal := range m.literals {
		for from := 0; ; from++ {
			offset := strings.Index(text[from:], literal)
			if offset < 0 {
				break
			}
			from += offset
			spans = append(spans, span{from, from + len(literal)})
		}
	}
	for _, pattern := range m.patterns {
		for _, match := range pattern.FindAllStringIndex(text, -1) {
			if match[1] > match[0] {
				spans = append(spans, span{match[0], match[1]})
			}
		}
	}
	return spans
}

// lines gives the value and its lines, because tools indent what they print.
func lines(value string) []string {
	var long, short []string
	for line := range strings.Lines(value) {
		switch line = strings.TrimSpace(line); {
		case len(line) >= minLineLength:
			long = append(long, line)
		case line != "":
			short = append(short, line)
		}
	}
	if len(long) == 0 {
		return append(short, value)
	}
	return append(long, value)
}

func encodings(value string) []string {
	forms := []string{
		jsonEscaped(value, true),
		jsonEscaped(value, false),
		unquoted(strconv.Quote(value)),
		url.QueryEscape(value),
		url.PathEscape(value),
		url.User(value).String(),
	}
	// Terraform doubles the sign that starts a template when it quotes a string.
	forms = append(forms, strings.NewReplacer("${", "$${", "%{", "%%{").Replace(jsonEscaped(value, false)))
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		for _, form := range base64Forms(encoding, value) {
			if len(form) >= minBase64Length {
				forms = append(forms, form)
			}
		}
	}
	return forms
}

// base64Forms gives the value's own encoding, and the characters that it alone
// decides at each of the three alignments in a longer text such as "user:token".
func base64Forms(encoding *base64.Encoding, value string) []string {
	forms := []string{encoding.EncodeToString([]byte(value))}
	for offset := range 3 {
		encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
		first, last := (offset*8+5)/6, (offset+len(value))*8/6
		forms = append(forms, encoded[first:max(first, last)])
	}
	return forms
}

func jsonEscaped(value string, escapeHTML bool) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value) // A string always encodes.
	return unquoted(strings.TrimSuffix(quoted.String(), "\n"))
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }
