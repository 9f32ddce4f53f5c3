package comment

import "strings"

// minSentences keeps a few notices and next steps even in the tightest layout.
const minSentences = 3

func (l layout) problem(problem string) Markdown {
	if problem == "" {
		return ""
	}
	return textBlock(problem, l.blockBytes)
}

func (l layout) notices(notices []Markdown) Markdown {
	quotes := atMost(notices, max(l.entries, minSentences), "notice", l.prose)
	for i, notice := range quotes {
		quotes[i] = "> " + indent(notice, "> ")
	}
	return paragraphs(quotes...)
}

// destroys lists what is lost, once for all the stacks that lose the same.
func (l layout) destroys(rows []Row) Markdown {
	type loss struct {
		destroys, replaces string
		applied            bool
	}
	rows = where(rows, func(r Row) bool { return len(r.Destroys)+len(r.Replaces) > 0 })
	groups := groupBy(rows, func(r Row) loss { return loss{keyOf(r.Destroys), keyOf(r.Replaces), r.State == Applied} })
	return section("Destroys and replacements", bullets(atMostGroups(groups, l.entries, func(group []Row) Markdown {
		destroy, replace := Markdown("destroy"), Markdown("replace")
		if group[0].State == Applied {
			destroy, replace = "destroyed", "replaced"
		}
		items := append(l.addresses(destroy, group[0].Destroys), l.addresses(replace, group[0].Replaces)...)
		return l.place(group) + bullets(items)
	})))
}

// place opens a list that holds for every stack of a group.
func (l layout) place(group []Row) Markdown {
	if len(group) > 1 {
		return "In each of " + l.stackNames(group) + ":\n"
	}
	return "In " + l.stackNames(group) + ":\n"
}

// addresses counts repeats, which instances become when their keys are hidden.
func (l layout) addresses(action Markdown, addresses []string) []Markdown {
	var items []Markdown
	for len(addresses) > 0 && len(items) < l.items {
		same := 1
		for same < len(addresses) && addresses[same] == addresses[0] {
			same++
		}
		item := Format("**%s** %s", action, l.code(addresses[0]))
		if same > 1 {
			item += " (" + Count(same, "instance") + ")"
		}
		items, addresses = append(items, item), addresses[same:]
	}
	if len(addresses) > 0 {
		items = append(items, Format("**%s** %s more", action, number(len(addresses))))
	}
	return items
}

func distinctErrors(rows []Row) [][]Row {
	return groupBy(where(rows, func(r Row) bool { return r.Error != "" }), func(r Row) string { return r.Error })
}

func (l layout) errors(rows []Row) Markdown {
	return section("Errors", atMost(distinctErrors(rows), l.entries, "error", func(group []Row) Markdown {
		return "In " + l.stackNames(group) + logLink(group) + ":\n\n" + textBlock(group[0].Error, l.blockBytes)
	})...)
}

// logLink leads to the log of the group's first stack.
func logLink(group []Row) Markdown {
	switch {
	case !linkable(group[0].URL):
		return ""
	case len(group) > 1:
		return " (" + Link("first log", group[0].URL) + ")"
	}
	return " (" + Link("log", group[0].URL) + ")"
}

func (l layout) warnings(rows []Row) Markdown {
	var warned []Row
	for _, row := range rows {
		for i := range row.Warnings {
			warned = append(warned, Row{Name: row.Name, Warnings: row.Warnings[i : i+1]})
		}
	}
	groups := groupBy(warned, func(r Row) string { return r.Warnings[0] })
	return section("Warnings", bullets(atMost(groups, l.entries, "warning", func(group []Row) Markdown {
		return "In " + l.stackNames(group) + ": " + Text(clip(group[0].Warnings[0], l.proseBytes))
	})))
}

// origins says why stacks were selected and how they were run.
func (l layout) origins(rows []Row, limit int) []Markdown {
	type origin struct{ because, cause, engine, flags string }
	rows = where(rows, func(r Row) bool { return len(r.Because) > 0 || r.Cause != "" || r.Engine != "" || len(r.Flags) > 0 })
	groups := groupBy(rows, func(r Row) origin { return origin{keyOf(r.Because), string(r.Cause), r.Engine, keyOf(r.Flags)} })
	return atMostGroups(groups, limit, func(group []Row) Markdown {
		return l.stackNames(group) + ": " + l.origin(group[0])
	})
}

func (l layout) origin(row Row) Markdown {
	var parts []Markdown
	if len(row.Because) > 0 {
		parts = append(parts, "selected by "+l.codeList(row.Because))
	}
	if row.Cause != "" {
		parts = append(parts, row.Cause)
	}
	if row.Engine != "" {
		parts = append(parts, Text(clip(row.Engine, l.wordBytes)))
	}
	if len(row.Flags) > 0 {
		parts = append(parts, "with "+l.codeList(row.Flags))
	}
	return Join(parts, " · ")
}

// otherOrigins covers the stacks that have no diff to say it in.
func (l layout) otherOrigins(rows []Row) Markdown {
	others := where(rows, func(r Row) bool { return !r.hasDiff() })
	origins := l.origins(others, l.entries)
	switch {
	case len(origins) == 0:
		return ""
	case len(others) < len(rows):
		return fold("Why the other stacks were selected", bullets(origins))
	}
	return fold("Why these stacks were selected", bullets(origins))
}

func (r Row) hasDiff() bool { return strings.TrimSpace(r.Diff) != "" }

func (l layout) unclaimed(paths []string) Markdown {
	if len(paths) == 0 {
		return ""
	}
	verb := Markdown("select")
	if len(paths) == 1 {
		verb = "selects"
	}
	return fold(Format("%s that %s no stack", Count(len(paths), "changed file"), verb), bullets(atMost(paths, l.items, "file", l.code)))
}

func (l layout) next(steps []Markdown) Markdown {
	return section("Next", bullets(atMost(steps, max(l.entries, minSentences), "step", l.prose)))
}
