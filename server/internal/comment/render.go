package comment

// Render gives the live comment in at most limit bytes. To fit, it cuts the
// diffs, then shortens lists and groups rows; the totals always stay.
func Render(view View, limit int) string {
	rows := byUrgency(view.Stacks)
	if view.Summary {
		for i, row := range rows {
			rows[i] = row.summarized()
		}
	}
	plans := distinctPlans(rows)
	title := "### " + headline(view)
	opening, closing := paragraphs(title, subtitle(view)), footer(view)

	for i, l := range layouts {
		above := paragraphs(opening, l.problem(view.Problem), l.notices(view.Notices),
			l.stacksTable(rows), l.interruptions(rows), l.orphans(rows), l.findings(rows), l.destroys(rows), l.jobs(rows), l.errors(rows), l.warnings(rows))
		below := paragraphs(l.otherOrigins(rows), l.unclaimed(view.Unclaimed), l.next(view.Next), closing)
		room := limit - len(above) - len(below) - plansFrameBytes
		if room < 0 {
			continue
		}
		// Diffs give way first, but not to the point where a long table leaves none.
		folds := l.planFolds(plans, room)
		if len(folds) < len(plans) && room < limit/5 && i < len(layouts)-1 {
			continue
		}
		return string(paragraphs(above, plansSection(folds, len(plans), room, linkable(view.URL)), below))
	}

	const tooLong = "The details do not fit in a comment."
	if text := paragraphs(opening, tooLong, closing); len(text) <= limit {
		return string(text)
	}
	return clip(string(paragraphs(title, tooLong)), limit)
}

// summarized is the row without what a public repository should not show.
func (r Row) summarized() Row {
	gist := func(text string) string { return hideKeys(firstLine(text)) }
	r.Diff = ""
	r.Error, r.Warnings = gist(r.Error), each(r.Warnings, gist)
	r.Destroys, r.Replaces, r.Flags = each(r.Destroys, hideKeys), each(r.Replaces, hideKeys), each(r.Flags, hideKeys)
	r.Jobs = each(r.Jobs, func(job Job) Job { return Job{hideKeys(job.Address), job.Note, job.Runs} })
	r.Progress, r.Orphans, r.CreatesOrphans = r.Progress.withoutKeys(), withoutValues(r.Orphans), each(r.CreatesOrphans, hideKeys)
	// A policy's message can quote any value of the plan.
	r.Findings = each(r.Findings, func(f Finding) Finding {
		f.Message = ""
		return f
	})
	return r
}

func each[T any](all []T, edit func(T) T) []T {
	edited := make([]T, len(all))
	for i, element := range all {
		edited[i] = edit(element)
	}
	return edited
}

func footer(view View) Markdown {
	var parts []Markdown
	if view.Summary && len(view.Stacks) > 0 {
		parts = append(parts, "This summary leaves out diffs and the details of errors.")
	}
	if linkable(view.URL) && (len(view.Stacks) > 0 || view.Problem != "") {
		parts = append(parts, Link("Read everything in full", view.URL)+".")
	}
	return Join(parts, " ")
}
