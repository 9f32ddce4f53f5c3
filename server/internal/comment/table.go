package comment

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

// stacksTable has a row for each stack, or for each group if there are many.
func (l layout) stacksTable(rows []Row) Markdown {
	if len(rows) == 0 {
		return ""
	}
	singles := slices.Collect(slices.Chunk(rows, 1))
	if len(rows) <= l.rows {
		return l.table(singles)
	}
	overview := l.table(l.groupRows(rows))
	if !l.foldedTable {
		return overview
	}
	return paragraphs(overview, fold("All "+Count(len(rows), "stack"), l.table(singles)))
}

// groupRows joins the rows that read the same. If too many are left, it joins
// the less urgent ones by state, still keeping apart those that destroy.
func (l layout) groupRows(rows []Row) [][]Row {
	type likeness struct {
		state       State
		destructive bool
		counts      stack.Counts
		note        Markdown
		flags       string
	}
	groups := groupBy(rows, func(r Row) likeness {
		return likeness{r.State, r.destructive(), r.counts(), r.Note, keyOf(r.Flags)}
	})
	if len(groups) <= l.rows {
		return groups
	}
	kept := l.rows / 2
	rest := groupBy(slices.Concat(groups[kept:]...), func(r Row) likeness {
		return likeness{state: r.State, destructive: r.destructive()}
	})
	return append(groups[:kept], rest...)
}

func (l layout) table(groups [][]Row) Markdown {
	notes := make([]Markdown, len(groups))
	for i, group := range groups {
		notes[i] = l.notesCell(group)
	}
	header, rule := Markdown("| | Stack | State | Add | Change | Destroy |"), Markdown("|-|-|-|-:|-:|-:|")
	withNotes := Join(notes, "") != ""
	if withNotes {
		header, rule = header+" Details |", rule+"-|"
	}
	lines := []Markdown{header, rule}
	for i, group := range groups {
		state := group[0].State
		cells := []Markdown{state.icon(), l.nameCell(group), Text(clip(string(state), l.wordBytes))}
		cells = append(cells, countCells(total(group))...)
		if withNotes {
			cells = append(cells, notes[i])
		}
		lines = append(lines, "| "+Join(cells, " | ")+" |")
	}
	return Join(lines, "\n")
}

func (l layout) nameCell(group []Row) Markdown {
	const namesInCell = 2
	names := list(namesOf(group), min(l.names, namesInCell), l.code)
	if len(group) == 1 {
		return names
	}
	return Format("**%s:** %s", Count(len(group), "stack"), names)
}

func countCells(counts *stack.Counts) []Markdown {
	if counts == nil {
		return []Markdown{"", "", ""}
	}
	destroy := number(counts.Destroy)
	if counts.Destroy > 0 {
		destroy = "**" + destroy + "**"
	}
	return []Markdown{number(counts.Add), number(counts.Change), destroy}
}

// notesCell holds only what is true of the whole group.
func (l layout) notesCell(group []Row) Markdown {
	first := group[0]
	var parts []Markdown
	if first.Note != "" && !slices.ContainsFunc(group, func(r Row) bool { return r.Note != first.Note }) {
		note := l.prose(first.Note)
		if strings.Contains(string(note), "\n") {
			note = Text(note.Plain())
		}
		parts = append(parts, note)
	}
	if counts := total(group); counts != nil {
		if rare := tenseOf(group).rare(*counts); len(rare) > 0 {
			parts = append(parts, Join(rare, ", "))
		}
	}
	if len(first.Flags) > 0 && !slices.ContainsFunc(group, func(r Row) bool { return !slices.Equal(r.Flags, first.Flags) }) {
		parts = append(parts, "with "+l.codeList(first.Flags))
	}
	if len(group) == 1 && linkable(first.URL) {
		parts = append(parts, Link("log", first.URL))
	}
	return Join(parts, " · ")
}

// keyOf makes a list comparable.
func keyOf(words []string) string { return strings.Join(words, "\x00") }
