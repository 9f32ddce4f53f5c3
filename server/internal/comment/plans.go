package comment

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	// usefulDiffBytes is the least that is worth showing of a diff.
	usefulDiffBytes = 400
	// listedPlans is how many folds there can be before they are folded too.
	listedPlans = 25
	// plansFrameBytes is room for the title, the outer fold and the closing note.
	plansFrameBytes = 250
)

// plan is a diff, with the stacks that share it.
type plan struct {
	rows []Row
	diff string
}

func distinctPlans(rows []Row) []plan {
	var plans []plan
	for _, group := range groupBy(where(rows, Row.hasDiff), func(r Row) string { return r.Diff }) {
		plans = append(plans, plan{group, withoutLegend(group[0].Diff)})
	}
	return plans
}

// planFold is a plan with the text around its diff.
type planFold struct {
	plan
	summary, intro Markdown
}

func (l layout) planFold(p plan) planFold {
	first := p.rows[0]
	summary := htmlCode(clip(first.Name, l.wordBytes))
	if len(p.rows) > 1 {
		summary += " and " + Count(len(p.rows)-1, "other stack") + " with the same diff"
	}
	if first.Counts != nil {
		summary += ": " + tenseOf(p.rows).all(*first.Counts)
	}
	if first.Counts != nil && len(p.rows) > 1 {
		summary += " in each"
	}
	origins := l.origins(p.rows, l.names)
	if len(origins) == 1 {
		return planFold{p, summary, origins[0]}
	}
	return planFold{p, summary, bullets(origins)}
}

func (f planFold) around(diff string) Markdown {
	return fold(f.summary, paragraphs(f.intro, fenced("diff", diff)))
}

func (f planFold) frameBytes() int { return len(f.around("")) + len("\n\n") }

// leastBytes is the room in which the fold is worth showing.
func (f planFold) leastBytes() int {
	return f.frameBytes() + min(len(f.diff)+cutMarkBytes, usefulDiffBytes)
}

// planFolds returns as many of the plans as are worth showing in room bytes.
func (l layout) planFolds(plans []plan, room int) []planFold {
	var folds []planFold
	for _, p := range plans {
		f := l.planFold(p)
		if room -= f.leastBytes(); room < 0 {
			break
		}
		folds = append(folds, f)
	}
	return folds
}

// plansSection shows the folds in room bytes, besides plansFrameBytes, and
// says that the other plans, up to all, are left out.
func plansSection(folds []planFold, all, room int, linked bool) Markdown {
	shown, cut := shareRoom(folds, room)
	body := paragraphs(shown...)
	if len(shown) > listedPlans {
		body = fold(Count(len(shown), "diff"), body)
	}
	var note Markdown
	switch {
	case len(shown) < all:
		note = "There is no room here for " + Count(all-len(shown), "diff") + "."
	case cut:
		note = "Long diffs are cut to fit."
	}
	if note != "" && !linked {
		note += " The server can link to the rest once it has a `--public-url`."
	}
	return section("Plans", body, note)
}

// shareRoom allots every diff an equal share. The short ones go first, so that
// what they leave goes to the long ones.
func shareRoom(folds []planFold, room int) (shown []Markdown, anyCut bool) {
	order := make([]int, len(folds))
	for i, f := range folds {
		order[i] = i
		room -= f.frameBytes()
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(folds[a].diff), len(folds[b].diff)) })
	shown = make([]Markdown, len(folds))
	for done, i := range order {
		diff, cut := fencedLines(folds[i].diff, room/(len(order)-done), new(diffColourer).colour)
		room -= len(diff)
		shown[i], anyCut = folds[i].around(diff), anyCut || cut
	}
	return shown, anyCut
}

// heredocStart cannot match within a one-line string, which ends with a quote.
var heredocStart = regexp.MustCompile(`<<[-~]EOT(?: # [a-z ]+)?$`)

// diffColourer moves the change markers of Terraform's output to the first
// column, where a diff fence colours them. It is given the lines in order.
//
// Only the column tells a marker in a heredoc from the heredoc's own text:
//
//	~ input = <<-EOT
//	      - text, four columns right of the name
//	    - a removed line, two columns right of it
//	  EOT
type diffColourer struct {
	inHeredoc  bool
	nameColumn int
}

func (d *diffColourer) colour(line string) string {
	text := strings.TrimLeft(line, " ")
	if text == "" {
		return line
	}
	column := len(line) - len(text)
	marked := strings.IndexByte("+-~", text[0]) >= 0 && (len(text) == 1 || text[1] == ' ')

	if d.inHeredoc && column > d.nameColumn {
		marked = marked && column == d.nameColumn+2
	} else if d.inHeredoc = strings.Contains(text, "<<") && heredocStart.MatchString(text); d.inHeredoc {
		d.nameColumn = column
		if marked {
			d.nameColumn += 2
		}
	}
	if !marked {
		return line
	}
	// A diff fence has no colour for "~"; its mark for a changed line is "!".
	return strings.Replace(text[:1], "~", "!", 1) + line[:column] + text[1:]
}

// withoutLegend drops the key to the markers that opens every plan, which
// would be all that is left of a diff that is cut short.
func withoutLegend(diff string) string {
	const legendBytes = 600
	legend, _, found := strings.Cut(diff[:min(len(diff), legendBytes)], legendEnd)
	opening, _, _ := strings.Cut(strings.TrimSpace(legend), "\n")
	if found && strings.Contains(opening, "used the selected providers") {
		return diff[len(legend)+len(legendEnd):]
	}
	return diff
}

const legendEnd = " will perform the following actions:\n"
