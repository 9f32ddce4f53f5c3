package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/suggest"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
)

// selectStacks gives the stacks that a command is about. If any of its names
// matches nothing it gives a reply instead, and changes nothing.
func (d *decision) selectStacks(cmd command.Command) ([]*store.Stack, comment.Markdown) {
	p := d.pull
	if len(p.Stacks) == 0 && p.Problem != "" {
		return nil, "This pull request has no lock, plan or run, since it cannot be planned. The plan comment says why."
	}
	if cmd.Selector.Empty() {
		if len(p.Stacks) == 0 {
			return nil, "No stack is affected by this pull request. To plan one anyway, comment `plan -p NAME`."
		}
		return slices.Clone(p.Stacks), ""
	}
	var selected, added []*store.Stack
	for _, selector := range eachName(cmd.Selector) {
		affected := slices.DeleteFunc(slices.Clone(p.Stacks), func(s *store.Stack) bool { return !selector.Matches(s.Definition) })
		selected = append(selected, affected...)
		// A pattern reaches untouched stacks only if it matches no affected one.
		if len(affected) > 0 {
			continue
		}
		untouched := slices.DeleteFunc(d.knownStacks(), func(s impact.Stack) bool { return !selector.Matches(s.Definition) })
		if len(untouched) == 0 {
			return nil, d.noMatch(selector)
		}
		if cmd.Verb != command.Plan {
			return nil, comment.Format("This pull request does not affect %s. Comment %s to add it.",
				comment.Code(selector.String()), comment.Code("plan "+selector.String()))
		}
		if cmd.Flags.Jobs {
			var jobless []store.Outcome
			untouched = slices.DeleteFunc(untouched, func(s impact.Stack) bool {
				jobless = append(jobless, store.Outcome{Stack: s.Name, Verb: string(notPlanned), Detail: noJobsHint})
				return s.OneShot.Empty() && s.Error == ""
			})
			if len(untouched) == 0 {
				return nil, report(jobless)
			}
		}
		for _, found := range untouched {
			added = append(added, update(nil, found, false))
		}
	}
	if refusal := d.refuseAdding(added); refusal != "" {
		return nil, refusal
	}
	for _, s := range added {
		if p.Stack(s.Name) == nil {
			s.Added = true
			p.Stacks = append(p.Stacks, s)
			selected = append(selected, s)
		}
	}
	sortStacks(p)
	d.review()
	return slices.DeleteFunc(slices.Clone(p.Stacks), func(s *store.Stack) bool { return !slices.Contains(selected, s) }), ""
}

func eachName(selector command.Selector) []command.Selector {
	if len(selector.Names) == 0 {
		return []command.Selector{selector}
	}
	var each []command.Selector
	for _, name := range selector.Names {
		each = append(each, command.Selector{Names: []string{name}, Dir: selector.Dir, Workspace: selector.Workspace})
	}
	return each
}

// knownStacks are all of the repository's, as far as they can be read now.
func (d *decision) knownStacks() []impact.Stack {
	if d.fresh() {
		return slices.Clone(d.Facts.Report.Stacks)
	}
	var known []impact.Stack
	for _, s := range d.pull.Stacks {
		known = append(known, s.Stack)
	}
	return known
}

func (d *decision) noMatch(selector command.Selector) comment.Markdown {
	anyWorkspace := command.Selector{Names: selector.Names, Dir: selector.Dir}
	var names, dirs, workspaces []string
	for _, s := range d.knownStacks() {
		names, dirs = append(names, s.Name), append(dirs, s.Dir)
		if selector.Workspace != "" && anyWorkspace.Matches(s.Definition) && !slices.Contains(workspaces, s.Workspace) {
			workspaces = append(workspaces, s.Workspace)
		}
	}
	near := suggest.Near(selector.Dir, dirs, 5)
	if len(selector.Names) > 0 {
		near = suggest.Near(selector.Names[0], names, 5)
	}
	var help comment.Markdown
	switch {
	case len(workspaces) > 0:
		help = comment.Format("The workspaces there are %s.", comment.CodeList(workspaces, namesPerLine))
	case len(near) > 0:
		help = comment.Format("Did you mean %s?", comment.Join(codes(near), " or "))
	case len(names) > 0:
		help = comment.Format("The stacks are %s.", comment.CodeList(names, namesPerLine))
	default:
		help = "Sluice finds no stack in this repository."
	}
	return comment.Format("No stack matches %s, so nothing was done. %s", comment.Code(selector.String()), help)
}
