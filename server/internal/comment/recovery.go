package comment

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
)

type stage struct {
	name  Markdown
	steps []Step
}

// stages puts first what needs a look.
func (p Progress) stages() []stage {
	return []stage{{"In flight", p.InFlight}, {"Finished", p.Finished}, {"Never started", p.NotStarted}}
}

func (s Step) spell(code func(string) Markdown) Markdown {
	spelled := Format("%s %s", Text(clip(s.Action, len("replace"))), code(s.Address))
	if s.Failed {
		spelled += " (failed)"
	}
	return spelled
}

func (l layout) interruptions(rows []Row) Markdown {
	rows = where(rows, func(r Row) bool { return r.Progress != nil })
	return section("Interrupted applies", bullets(atMost(rows, l.entries, "stack", func(row Row) Markdown {
		var lines []Markdown
		for _, s := range row.Progress.stages() {
			line := Format("**%s** (%s)", s.name, number(len(s.steps)))
			if len(s.steps) > 0 {
				line += ": " + Join(atMost(s.steps, l.items, "step", func(step Step) Markdown { return step.spell(l.code) }), ", ")
			}
			lines = append(lines, line)
		}
		return l.place([]Row{row}) + bullets(lines)
	})))
}

const orphanAdvice Markdown = "Look for each one. If it exists, add its `import` block, or delete the object, before the next apply."

func (l layout) orphans(rows []Row) Markdown {
	rows = where(rows, func(r Row) bool { return len(r.Orphans) > 0 })
	if len(rows) == 0 {
		return ""
	}
	return section("Possible orphans", append([]Markdown{"These may exist although the state lacks them. " + orphanAdvice},
		atMost(rows, l.entries, "stack", func(row Row) Markdown {
			return l.place([]Row{row}) + l.orphanList(row.Orphans, row.CreatesOrphans)
		})...)...)
}

// Orphans names objects that a state may lack, within the smallest comment limit.
// A summary leaves out their values.
func Orphans(orphans []stack.Orphan, summary bool) Markdown {
	if summary {
		orphans = withoutValues(orphans)
	}
	l := layout{items: 20, names: 3, blockBytes: 6000, wordBytes: 200}
	return Format("%s may exist that the state lacks. %s\n\n%s", Count(len(orphans), "object"), orphanAdvice, l.orphanList(orphans, nil))
}

func (l layout) orphanList(orphans []stack.Orphan, created []string) Markdown {
	list := bullets(atMost(orphans, l.items, "object", func(o stack.Orphan) Markdown { return spellOrphan(o, created, l.codeList) }))
	if blocks := importBlocks(orphans[:min(len(orphans), l.items)]); blocks != "" {
		body, _ := fencedLines(blocks, l.blockBytes, func(line string) string { return line })
		return paragraphs(list, fenced("hcl", body))
	}
	return list
}

func spellOrphan(o stack.Orphan, created []string, codeList func([]string) Markdown) Markdown {
	var line Markdown
	switch o.Doubt {
	case stack.InFlight:
		line = Format("%s was being created, and nobody can know whether that took effect", codeList(o.Addresses))
	case stack.Unrecorded:
		line = Format("%s was created, but only its id is known", codeList(o.Addresses))
	default:
		line = Format("one %s was created, but its address is ambiguous", codeList([]string{o.Type}))
		if len(o.Addresses) > 0 {
			line = Format("%s (one of %s)", line, codeList(o.Addresses))
		}
	}
	var values []string
	for _, value := range o.Values {
		values = append(values, value.Name+" = "+value.Value)
	}
	if len(values) > 0 {
		line += ": " + codeList(values)
	}
	if slices.ContainsFunc(o.Addresses, func(address string) bool { return slices.Contains(created, address) }) {
		line += ". **This plan creates it again**"
	}
	return line + "."
}

func importBlocks(orphans []stack.Orphan) string {
	var blocks []string
	for _, orphan := range orphans {
		if orphan.Import != "" {
			blocks = append(blocks, strings.TrimSpace(orphan.Import))
		}
	}
	return strings.Join(blocks, "\n\n")
}

func withoutValues(orphans []stack.Orphan) []stack.Orphan {
	bare := make([]stack.Orphan, len(orphans))
	for i, o := range orphans {
		bare[i] = stack.Orphan{Addresses: each(o.Addresses, hideKeys), Type: o.Type, Doubt: o.Doubt}
	}
	return bare
}

func (p *Progress) withoutKeys() *Progress {
	if p == nil {
		return nil
	}
	hide := func(step Step) Step {
		step.Address = hideKeys(step.Address)
		return step
	}
	return &Progress{each(p.Finished, hide), each(p.InFlight, hide), each(p.NotStarted, hide)}
}
