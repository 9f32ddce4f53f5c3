package comment

import (
	"slices"
	"strings"
)

// layout is how much of everything but the diffs a comment shows.
type layout struct {
	// foldedTable adds every stack's own row, folded, to a table that is grouped.
	foldedTable bool
	// rows is the length above which the table is grouped.
	rows int
	// entries bounds a section's errors, notices and the like; items bounds a
	// list of addresses or files, and names a list within a sentence.
	entries, items, names int
	// The sizes of an error, of a sentence, and of a name or path.
	blockBytes, proseBytes, wordBytes int
}

// layouts are tried in order until one fits.
var layouts = []layout{
	{foldedTable: true, rows: 25, entries: 25, items: 50, names: 5, blockBytes: 8000, proseBytes: 4000, wordBytes: 400},
	{foldedTable: true, rows: 25, entries: 10, items: 20, names: 5, blockBytes: 2000, proseBytes: 2000, wordBytes: 300},
	{rows: 25, entries: 10, items: 20, names: 5, blockBytes: 2000, proseBytes: 2000, wordBytes: 300},
	{rows: 25, entries: 5, items: 10, names: 3, blockBytes: 1000, proseBytes: 1000, wordBytes: 200},
	{rows: 10, entries: 3, items: 5, names: 2, blockBytes: 500, proseBytes: 500, wordBytes: 120},
	{rows: 4, entries: 2, items: 3, names: 1, blockBytes: 300, proseBytes: 300, wordBytes: 80},
	{rows: 1, entries: 1, items: 1, names: 1, blockBytes: 150, proseBytes: 120, wordBytes: 40},
}

func (l layout) code(s string) Markdown { return Code(clip(s, l.wordBytes)) }

func (l layout) codeList(words []string) Markdown { return list(words, l.names, l.code) }

func (l layout) stackNames(rows []Row) Markdown { return l.codeList(namesOf(rows)) }

// prose shortens Markdown by way of plain text, since a cut through a code
// span or a fence would set the foreign text in it free.
func (l layout) prose(m Markdown) Markdown {
	if len(m) > l.proseBytes {
		return Text(clip(m.Plain(), l.proseBytes))
	}
	return Markdown(strings.Trim(string(m), "\n"))
}

func namesOf(rows []Row) []string {
	names := make([]string, len(rows))
	for i, row := range rows {
		names[i] = row.Name
	}
	return names
}

// atMost spells the first limit elements, and then says how many are left.
func atMost[T any](all []T, limit int, noun string, spell func(T) Markdown) []Markdown {
	var parts []Markdown
	for _, element := range all[:min(len(all), limit)] {
		parts = append(parts, spell(element))
	}
	if rest := len(all) - len(parts); rest > 0 {
		parts = append(parts, ellipsis+" and "+Count(rest, "more "+noun))
	}
	return parts
}

// atMostGroups is atMost for groups of rows, and counts what is left in stacks.
func atMostGroups(groups [][]Row, limit int, spell func([]Row) Markdown) []Markdown {
	shown := min(len(groups), limit)
	parts := atMost(groups[:shown], shown, "", spell)
	if rest := len(slices.Concat(groups[shown:]...)); rest > 0 {
		parts = append(parts, ellipsis+" and "+Count(rest, "more stack"))
	}
	return parts
}

// paragraphs joins the parts that are not empty.
func paragraphs(parts ...Markdown) Markdown {
	var kept []Markdown
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return Join(kept, "\n\n")
}

func section(title Markdown, body ...Markdown) Markdown {
	if text := paragraphs(body...); text != "" {
		return "#### " + title + "\n\n" + text
	}
	return ""
}

// fold hides body behind a summary, which is HTML and not Markdown.
func fold(summary, body Markdown) Markdown {
	return "<details><summary>" + summary + "</summary>\n\n" + body + "\n\n</details>"
}

func bullets(items []Markdown) Markdown {
	lines := make([]Markdown, len(items))
	for i, item := range items {
		lines[i] = "- " + indent(item, "  ")
	}
	return Join(lines, "\n")
}

// indent puts prefix before every line but the first.
func indent(m Markdown, prefix string) Markdown {
	return Markdown(strings.ReplaceAll(string(m), "\n", "\n"+prefix))
}
