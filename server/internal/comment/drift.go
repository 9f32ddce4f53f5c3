package comment

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// DriftView is what a repository's drift issue tells.
type DriftView struct {
	Branch, URL string
	// Summary leaves the errors out.
	Summary bool
	// Stacks are those that are not known to be clean.
	Stacks []DriftRow
}

// DriftRow is a stack that has drifted, or whose last check told nothing, or both.
type DriftRow struct {
	Name, URL string
	// Counts is nil unless it is known to have drifted.
	Counts *stack.Counts
	Since  time.Time
	// Reason is why the last check Failed or was skipped.
	Failed bool
	Reason string
}

// RenderDrift returns the text in at most limit bytes. To fit, it shortens the tables.
func RenderDrift(view DriftView, limit int) string {
	var drifted, unchecked []Markdown
	for _, row := range view.Stacks {
		name := Link(Code(row.Name), row.URL)
		if row.Counts != nil {
			drifted = append(drifted, Format("| %s | %s | %s |", name, future.all(*row.Counts), Markdown(row.Since.UTC().Format("2006-01-02 15:04 MST"))))
		}
		switch {
		case row.Failed && view.Summary:
			unchecked = append(unchecked, Format("| %s | failed |", name))
		case row.Failed:
			unchecked = append(unchecked, Format("| %s | failed: %s |", name, Text(row.Reason)))
		case row.Reason != "":
			unchecked = append(unchecked, Format("| %s | skipped: %s |", name, Text(row.Reason)))
		}
	}
	title, advice := Format("### No drift is known on %s", Code(view.Branch)), Markdown("")
	if len(drifted) > 0 {
		title = Format("### Drift in %s on %s", Count(len(drifted), "stack"), Code(view.Branch))
		advice = "To undo a stack's drift, comment `plan -p NAME` on a pull request and apply that plan. To keep it, change the code to match."
	}
	closing := Format("Sluice keeps this issue current, and closes it when no stack has drift or a failed check. %s.", Link("See all stacks", view.URL))
	for rows := len(view.Stacks); ; rows /= 2 {
		text := paragraphs(title, shortTable("| Stack | Its plan has | Since |\n|---|---|---|", drifted, rows), advice,
			shortTable("| Not checked | Why |\n|---|---|", unchecked, rows), closing)
		if len(text) <= limit || rows == 0 {
			return clip(string(text), limit)
		}
	}
}

func shortTable(head Markdown, rows []Markdown, limit int) Markdown {
	switch {
	case len(rows) == 0:
		return ""
	case len(rows) > limit:
		return Format("%s\n%s\n\nAnd %s more.", head, Join(rows[:limit], "\n"), number(len(rows)-limit))
	}
	return head + "\n" + Join(rows, "\n")
}
