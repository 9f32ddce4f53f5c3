package comment

import (
	"fmt"
	"strings"
)

// Phrase is the same words for a forge and for the API, the pages and the audit log.
// Both forms are built together, so that neither is ever read to get the other.
type Phrase struct {
	Markdown Markdown
	// Plain has no marks but backticks around code. A link's address follows its label.
	Plain string
}

// Say is Format for phrases. Besides %s, its format may have backticks, and ** around what is bold.
func Say(format string, args ...Phrase) Phrase {
	marked, plain := make([]Markdown, len(args)), make([]any, len(args))
	for i, arg := range args {
		marked[i], plain[i] = arg.Markdown, arg.Plain
	}
	return Phrase{Format(format, marked...), fmt.Sprintf(strings.ReplaceAll(format, "**", ""), plain...)}
}

// Own is a phrase of Sluice's own text that has no marks, such as a number or a date.
func Own(s string) Phrase { return Phrase{Markdown(s), s} }

// Quote is Text as a phrase.
func Quote(s string) Phrase { return Phrase{Text(s), visible(strings.TrimSpace(oneLine(s)))} }

// Name is Code as a phrase.
func Name(s string) Phrase { return Phrase{Code(s), "`" + visible(oneLine(s)) + "`"} }

// Excerpt is Block as a phrase.
func Excerpt(s string) Phrase { return Phrase{Block(s), "\n" + visible(clean(s)) + "\n"} }

// visible drops what could split a secret unseen, and so hide it from the masker.
func visible(s string) string { return strings.ReplaceAll(s, zeroWidthSpace, "") }

// Amount is Count as a phrase.
func Amount(n int, noun string) Phrase { return Own(string(Count(n, noun))) }

// Names is CodeList as a phrase.
func Names(names []string, limit int) Phrase { return Some(names, len(names), limit, Name) }

// Some spells up to limit of the first of total names, and at least one, as in "a, b and 3 more".
func Some(first []string, total, limit int, spell func(string) Phrase) Phrase {
	var parts []Phrase
	for _, name := range first[:min(len(first), max(limit, 1))] {
		parts = append(parts, spell(name))
	}
	if rest := total - len(parts); rest > 0 {
		parts = append(parts, Own(fmt.Sprint(rest, " more")))
	}
	if last := len(parts) - 1; last > 0 {
		return Say("%s and %s", Series(parts[:last], ", "), parts[last])
	}
	return Series(parts, "")
}

// Series is Join for phrases.
func Series(parts []Phrase, sep string) Phrase {
	marked, plain := make([]Markdown, len(parts)), make([]string, len(parts))
	for i, part := range parts {
		marked[i], plain[i] = part.Markdown, part.Plain
	}
	return Phrase{Join(marked, sep), strings.Join(plain, sep)}
}

// LinkTo is Link for a phrase.
func (p Phrase) LinkTo(url string) Phrase {
	if !linkable(url) {
		return p
	}
	return Phrase{Link(p.Markdown, url), p.Plain + " (" + url + ")"}
}

// Empty reports whether the phrase says nothing.
func (p Phrase) Empty() bool { return p.Markdown == "" }

// flat returns at most limit bytes of the phrase on one line. It goes by way of the plain
// form, since a cut through a code span or a fence would set the foreign text in it free.
func (p Phrase) flat(limit int) Markdown {
	return Text(clip(strings.ReplaceAll(p.Plain, "`", ""), limit))
}
