package comment

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Plain gives all of a view, uncut and whatever its Summary, as text for a
// terminal or a text/plain page.
func Plain(view View) string {
	rows := byUrgency(view.Stacks)
	var page plainPage
	page.add(headline(view).Plain() + "\n" + subtitle(view).Plain())
	page.add(view.Problem)
	for _, notice := range view.Notices {
		page.add(notice.Plain())
	}
	page.add(plainTable(rows))

	var losses, jobs, warnings, origins, steps []string
	for _, row := range rows {
		name := oneLine(row.Name)
		losses = append(losses, prefixed(name+": destroy ", row.Destroys)...)
		losses = append(losses, prefixed(name+": replace ", row.Replaces)...)
		for _, job := range row.Jobs {
			jobs = append(jobs, name+": "+oneLine(job.Address)+" "+job.Note.Plain())
		}
		warnings = append(warnings, prefixed(name+": ", row.Warnings)...)
		if len(row.Because) > 0 {
			origins = append(origins, name+": "+strings.Join(row.Because, ", "))
		}
	}
	for _, step := range view.Next {
		steps = append(steps, step.Plain())
	}

	for _, row := range rows {
		page.addRecovery(row)
	}
	page.addList("Destroys and replacements", losses)
	page.addList("Jobs", jobs)
	for _, group := range distinctErrors(rows) {
		page.addSection("Error in "+strings.Join(namesOf(group), ", "), group[0].Error)
	}
	page.addList("Warnings", warnings)
	for _, p := range distinctPlans(rows) {
		page.addSection("Plan of "+strings.Join(namesOf(p.rows), ", "), p.diff)
	}
	page.addList("Selected by", origins)
	page.addList("Changed files that no stack uses", view.Unclaimed)
	page.addList("Next", steps)
	return strings.Join(page, "\n\n") + "\n"
}

// plainPage is a list of paragraphs.
type plainPage []string

func (p *plainPage) add(paragraph string) {
	if paragraph = strings.Trim(clean(paragraph), "\n"); paragraph != "" {
		*p = append(*p, paragraph)
	}
}

func (p *plainPage) addSection(title, body string) {
	p.add("== " + oneLine(title))
	p.add(body)
}

func (p *plainPage) addList(title string, items []string) {
	if len(items) > 0 {
		p.addSection(title, "  "+strings.ReplaceAll(strings.Join(items, "\n"), "\n", "\n  "))
	}
}

func prefixed(prefix string, texts []string) []string {
	lines := make([]string, len(texts))
	for i, s := range texts {
		lines[i] = prefix + s
	}
	return lines
}

func plainTable(rows []Row) string {
	if len(rows) == 0 {
		return ""
	}
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STACK\tSTATE\tADD\tCHANGE\tDESTROY\tDETAILS")
	for _, row := range rows {
		counts := "-\t-\t-"
		if c := row.Counts; c != nil {
			counts = fmt.Sprintf("%d\t%d\t%d", c.Add, c.Change, c.Destroy)
		}
		var details []string
		rare := Join(tenseOf([]Row{row}).rare(row.counts()), ", ")
		for _, detail := range []string{row.Note.Plain(), string(rare), row.Engine, strings.Join(row.Flags, " "), row.URL} {
			if detail != "" {
				details = append(details, oneLine(detail))
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", oneLine(row.Name), oneLine(string(row.State)), counts, strings.Join(details, " · "))
	}
	table.Flush()

	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

var markdownParser = goldmark.DefaultParser()

// Plain gives the words without their marks. A link's address follows its label.
func (m Markdown) Plain() string { return m.plain("") }

// Quoted is Plain, but keeps code between backticks.
func (m Markdown) Quoted() string { return m.plain("`") }

func (m Markdown) plain(codeMark string) string {
	source := []byte(m)
	var out strings.Builder
	var write func(node ast.Node)
	write = func(node ast.Node) {
		if node.Kind() == ast.KindCodeSpan {
			out.WriteString(codeMark)
			defer out.WriteString(codeMark)
		}
		for child := node.FirstChild(); child != nil; child = child.NextSibling() {
			write(child)
		}
		switch node := node.(type) {
		case *ast.Text:
			if node.IsRaw() {
				out.Write(node.Value(source))
			} else {
				out.Write(util.UnescapePunctuations(node.Value(source)))
			}
			if node.SoftLineBreak() || node.HardLineBreak() {
				out.WriteByte('\n')
			}
		case *ast.Link:
			fmt.Fprintf(&out, " (%s)", node.Destination)
		case *ast.AutoLink:
			out.Write(node.URL(source))
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			out.Write(node.Lines().Value(source))
		case *ast.Paragraph, *ast.TextBlock, *ast.Heading:
			out.WriteByte('\n')
		}
	}
	write(markdownParser.Parse(text.NewReader(source)))
	return strings.TrimRight(strings.ReplaceAll(out.String(), zeroWidthSpace, ""), "\n")
}
