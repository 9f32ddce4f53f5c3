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
	"sync"
)

// Shorter pieces of a secret, such as the braces of a JSON key file, would
// match all over ordinary text.
const (
	minLineLength   = 4
	minBase64Length = 8
)

// Masker replaces secrets in text with Masked: the values that it has been given,
// and the credentials in any URL. It is safe for concurrent use. A nil Masker masks nothing.
type Masker struct {
	parent   *Masker
	patterns []*regexp.Regexp

	mu    sync.RWMutex
	index index
}

// NewMasker makes a Masker for the values and for whatever the regular
// expressions match. In a pattern, ^ and $ match at lines.
func NewMasker(values []string, patterns []string) (*Masker, error) {
	masker := &Masker{}
	for _, pattern := range patterns {
		// Checked as written, so that the error does not show the added flag.
		if _, err := regexp.Compile(pattern); err != nil {
			return nil, fmt.Errorf("reading the pattern to redact: %w", err)
		}
		masker.patterns = append(masker.patterns, regexp.MustCompile("(?m)"+pattern))
	}
	masker.add(values)
	return masker, nil
}

// With returns a Masker that also masks the values, wherever they occur. A value is
// also masked line by line, and where it is escaped or in base64.
func (m *Masker) With(values ...string) *Masker {
	wider := &Masker{parent: m}
	wider.add(values)
	return wider
}

func (m *Masker) add(values []string) {
	for _, value := range values {
		if trimmed := strings.TrimSpace(value); trimmed != "" {
			for _, form := range slices.Concat(lines(trimmed), encodings(value), encodings(trimmed)) {
				m.index.put(form, anywhere)
			}
		}
	}
}

// Learn masks values that were found to be secret, from now on. Unlike With, it allows
// for their being ordinary text too: a short one is masked only as a whole word, and a
// common word or small number only after a name such as "password".
func (m *Masker) Learn(values ...string) { m.learn(values, afterSecretName) }

// LearnUnmarked is Learn for values that an engine would print, as it does not know them
// to be sensitive. A common one is masked wherever it stands as a value.
func (m *Masker) LearnUnmarked(values ...string) { m.learn(values, asValue) }

// LearnUnder is Learn for a value that an engine would print as the attribute of that
// name, which is empty for a list's element.
func (m *Masker) LearnUnder(name, value string) {
	m.Learn(value)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.index.putName(strings.TrimSpace(value), name)
	for line := range strings.Lines(value) {
		if line != value {
			m.index.putName(strings.TrimSpace(line), "")
		}
	}
}

func (m *Masker) learn(values []string, ifCommon reach) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, value := range values {
		trimmed := strings.TrimSpace(value)
		if trimmed == "" || !m.index.isNew(value, ifCommon) {
			continue
		}
		m.learnWhole(value, ifCommon)
		m.learnWhole(trimmed, ifCommon)
		// A program may print the password of a connection string or a document by itself.
		for _, part := range Credentials(trimmed) {
			m.learnWhole(part, afterSecretName)
		}
		// Tools indent what they print.
		for line := range strings.Lines(trimmed) {
			if line = strings.TrimSpace(line); strings.ContainsFunc(line, isWordRune) {
				m.index.put(line, reachOf(line, ifCommon))
			}
		}
	}
}

func (m *Masker) learnWhole(value string, ifCommon reach) {
	extent := reachOf(strings.TrimSpace(value), ifCommon)
	for _, form := range escapes(value) {
		m.index.put(form, extent)
	}
	if extent >= asWord {
		for _, form := range base64Forms(value) {
			m.index.put(form, anywhere)
		}
	}
}

type span struct{ start, end int }

// Mask returns text without the secrets. Those that overlap become one mask.
func (m *Masker) Mask(text string) string {
	if m == nil {
		return text
	}
	spans := urlCredentials(text)
	for layer := m; layer != nil; layer = layer.parent {
		spans = append(spans, layer.findValues(text)...)
		for _, pattern := range layer.patterns {
			for _, match := range pattern.FindAllStringIndex(text, -1) {
				if match[1] > match[0] {
					spans = append(spans, span{match[0], match[1]})
				}
			}
		}
	}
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

// Holds reports whether text has one of the values in it. Patterns and URLs do not count.
func (m *Masker) Holds(text string) bool {
	return m != nil && (len(m.findValues(text)) > 0 || m.parent.Holds(text))
}

func (m *Masker) findValues(text string) []span {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.index.find(text)
}

// headLength is how many of a literal's first bytes lead to it.
const headLength = 4

// index finds any number of literals in one pass over a text, and takes more at any time.
type index struct {
	literals map[string]literal
	// lengths has those of the literals with each head.
	lengths map[string][]int
	// starts has a bit for each pair of bytes that a literal can begin with.
	starts [1 << 16 / 64]uint64
	// short is set if a literal is shorter than a head.
	short bool
	// learned has the reach with which each value was last taken apart.
	learned map[string]reach
}

type literal struct {
	reach reach
	// names are the attributes as whose value it is masked, whatever its reach.
	names []string
}

func (x *index) isNew(value string, extent reach) bool {
	if before, known := x.learned[value]; known && before >= extent {
		return false
	}
	if x.learned == nil {
		x.learned = map[string]reach{}
	}
	x.learned[value] = extent
	return true
}

func (x *index) put(text string, extent reach) {
	if x.literals == nil {
		x.literals, x.lengths = map[string]literal{}, map[string][]int{}
	}
	entry := x.literals[text]
	entry.reach = max(entry.reach, extent)
	x.literals[text] = entry

	if len(text) < headLength {
		x.short = true
	} else if head := text[:headLength]; !slices.Contains(x.lengths[head], len(text)) {
		x.lengths[head] = append(x.lengths[head], len(text))
	}
	first, last := pairAt(text, 0), pairAt(text, 0)
	if len(text) == 1 {
		last |= 0xff
	}
	for pair := first; pair <= last; pair++ {
		x.starts[pair/64] |= 1 << (pair % 64)
	}
}

func (x *index) putName(text, name string) {
	if entry, known := x.literals[text]; known && !slices.Contains(entry.names, name) {
		entry.names = append(entry.names, name)
		x.literals[text] = entry
	}
}

func pairAt(text string, i int) int {
	if i+1 == len(text) {
		return int(text[i]) << 8
	}
	return int(text[i])<<8 | int(text[i+1])
}

func (x *index) find(text string) []span {
	if len(x.literals) == 0 {
		return nil
	}
	var spans []span
	try := func(start, end int) {
		if end > len(text) {
			return
		}
		if entry, known := x.literals[text[start:end]]; known && entry.covers(text[:start], text[start:end], text[end:]) {
			spans = append(spans, span{start, end})
		}
	}
	for i := range len(text) {
		if pair := pairAt(text, i); x.starts[pair/64]&(1<<(pair%64)) == 0 {
			continue
		}
		for length := 1; x.short && length < headLength; length++ {
			try(i, i+length)
		}
		for _, length := range x.lengths[text[i:min(i+headLength, len(text))]] {
			try(i, i+length)
		}
	}
	return spans
}

// lines returns the value and its lines, because tools indent what they print.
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

func encodings(value string) []string { return append(escapes(value), base64Forms(value)...) }

var (
	needsNoEscape = regexp.MustCompile(`^[\w.-]*$`)
	// Terraform doubles the sign that starts a template when it quotes a string.
	templateEscaper = strings.NewReplacer("${", "$${", "%{", "%%{")
)

// escapes returns the value as it is, and as it is written in a string, a URL or a shell's quotes.
func escapes(value string) []string {
	if needsNoEscape.MatchString(value) {
		return []string{value}
	}
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value), url.User(value).String(),
		strings.ReplaceAll(value, "'", `'\''`), strings.ReplaceAll(value, "'", `'"'"'`),
	}
	for _, quoted := range []string{jsonEscaped(value, true), jsonEscaped(value, false), unquoted(strconv.Quote(value))} {
		// A JSON document is often quoted in its turn.
		forms = append(forms, quoted, templateEscaper.Replace(quoted), jsonEscaped(quoted, false))
	}
	return forms
}

// base64Forms returns the value's own encodings, and the characters that it alone
// decides at each of the three alignments in a longer text such as "user:token".
func base64Forms(value string) []string {
	var forms []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)))
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			first, last := (offset*8+5)/6, (offset+len(value))*8/6
			forms = append(forms, encoded[first:max(first, last)])
		}
	}
	return slices.DeleteFunc(forms, func(form string) bool { return len(form) < minBase64Length })
}

func jsonEscaped(value string, escapeHTML bool) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value) // A string always encodes.
	return unquoted(strings.TrimSuffix(quoted.String(), "\n"))
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }
