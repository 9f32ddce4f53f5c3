package comment

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/stack"
)

// findings lists each stack's, once for all stacks that have the same. Those
// that block come first, so that they are the last to be cut.
func (l layout) findings(rows []Row) Markdown {
	blocks := func(f Finding) bool { return f.Blocks }
	rows = where(rows, func(r Row) bool { return len(r.Findings) > 0 })
	rows = firstThose(rows, func(r Row) bool { return slices.ContainsFunc(r.Findings, blocks) })
	groups := groupBy(rows, func(r Row) string { return fmt.Sprintf("%#v", r.Findings) })
	return section("Policies", bullets(atMostGroups(groups, l.entries, func(group []Row) Markdown {
		return l.place(group) + bullets(atMost(firstThose(group[0].Findings, blocks), l.items, "finding", l.finding))
	})))
}

func (l layout) finding(f Finding) Markdown {
	verdict := Markdown("warns")
	switch {
	case f.Blocks && f.Severity == stack.CheckerError:
		verdict = "**could not be checked**"
	case f.Blocks:
		verdict = "**fails**"
	case f.Severity != stack.Warning:
		verdict = "is waived"
	}
	if len(f.WaivedBy) > 0 && f.Blocks {
		verdict = Format("%s, and is so far waived", verdict)
	}
	if len(f.WaivedBy) > 0 {
		verdict = Format("%s by %s", verdict, l.codeList(f.WaivedBy))
	}
	line := Format("%s %s", l.code(f.Set), verdict)
	if f.Message != "" {
		line += ": " + Text(clip(f.Message, l.proseBytes))
	}
	return line
}

// Plain words a finding in full.
func (f Finding) Plain() string { return layouts[0].finding(f).Quoted() }
