package comment

import "github.com/sluice/sluice/internal/stack"

// headline holds no foreign text, so it is short whatever the view holds.
func headline(view View) Markdown {
	var parts []Markdown
	if view.Problem != "" {
		parts = append(parts, "cannot plan")
	}
	count := func(format string, states ...State) {
		if n := len(inState(view.Stacks, states...)); n > 0 {
			parts = append(parts, Format(format, Count(n, "stack")))
		}
	}
	count("%s interrupted", Interrupted)
	count("%s failed", PlanFailed, ApplyFailed)
	count("%s removed", Removed)
	count("applying %s", Applying)
	count("planning %s", Planning)
	count("%s not planned", NotPlanned)
	count("%s left out", LeftOut)

	sum := func(rows []Row) {
		if counts := total(rows); counts != nil && *counts != (stack.Counts{}) {
			parts = append(parts, tenseOf(rows).all(*counts))
		}
	}
	sum(where(view.Stacks, func(r Row) bool { return r.State != Applied }))
	sum(inState(view.Stacks, Applied))

	switch {
	case len(parts) > 0:
		return "Sluice: " + Join(parts, " · ")
	case len(view.Stacks) == 0:
		return "Sluice: no stack is affected"
	case len(inState(view.Stacks, NoChanges)) == len(view.Stacks):
		return "Sluice: no changes"
	}
	return "Sluice: " + Count(len(view.Stacks), "stack")
}

// subtitle says how the stacks stand and which commits that is about.
func subtitle(view View) Markdown {
	var parts, tally []Markdown
	for _, state := range statesByUrgency {
		if n := len(inState(view.Stacks, state)); n > 0 {
			tally = append(tally, number(n)+" "+state.tallied())
		}
	}
	if len(view.Stacks) > 1 && len(tally) > 0 {
		parts = append(parts, Format("%s: %s.", Count(len(view.Stacks), "stack"), Join(tally, ", ")))
	}

	const branchBytes = 100
	base := Markdown("the base branch")
	if view.BaseBranch != "" {
		base = Code(clip(view.BaseBranch, branchBytes))
	}
	if view.Base != "" {
		base += " at " + shortCommit(view.Base)
	}
	switch {
	case view.Merged:
		parts = append(parts, Format("Merged; this is about %s.", base))
	case view.Head != "":
		parts = append(parts, Format("Commit %s, on top of %s.", shortCommit(view.Head), base))
	}
	if view.Closed && !view.Merged {
		parts = append(parts, "Closed without merging.")
	}
	return Join(parts, " ")
}

// tallied is the state as it reads after a number.
func (s State) tallied() Markdown {
	switch s {
	case PlanFailed:
		return "failed to plan"
	case ApplyFailed:
		return "failed to apply"
	case NoChanges:
		return "unchanged"
	case Preview:
		return "previewed"
	default:
		return Markdown(s)
	}
}

func shortCommit(sha string) Markdown {
	const digits = 7
	return Code(sha[:min(len(sha), digits)])
}
