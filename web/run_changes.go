package web

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/plandiff"
)

const (
	changesPerPage = 50
	// Among more changes than this, those that create or delete start folded.
	fewChanges = 10
)

var (
	moduleCall  = regexp.MustCompile(`module\.[^.\[]+(?:\[(?:"(?:[^"\\]|\\.)*"|[^\]]*)\])?`)
	actionSigns = map[string]string{"create": "+", "update": "~", "delete": "−", "replace": "±", "read": "←", "move": "→", "import": "↓", "forget": "·", "drift": "~", "invoke": "!", "unknown": "?"}
	reasons     = map[string]string{
		"replace_because_tainted":           "it is tainted",
		"replace_because_cannot_update":     "the provider cannot update it in place",
		"replace_by_request":                "-replace asks for it",
		"replace_by_triggers":               "of its replace_triggered_by",
		"delete_because_no_resource_config": "it is no longer in the code",
		"delete_because_no_module":          "its module is no longer in the code",
		"delete_because_wrong_repetition":   "its count or for_each has come or gone",
		"delete_because_count_index":        "its index is beyond the count",
		"delete_because_each_key":           "its key is no longer in for_each",
		"delete_because_no_move_target":     "it has moved to an address that is not in the code",
		"read_because_config_unknown":       "its arguments are known only after the apply",
		"read_because_dependency_pending":   "something that it depends on changes",
	}
)

// tally is one value of a filter, with how many have it.
type tally struct {
	Name  string
	Count int
}

func tallies(names []string, counts map[string]int) (list []tally, total int) {
	for _, name := range names {
		if counts[name] > 0 {
			list, total = append(list, tally{name, counts[name]}), total+counts[name]
		}
	}
	return list, total
}

type changesView struct {
	Tallies         []tally
	Total, Matching int
	Unmarked        bool
	Root            moduleView
	Outputs         []changeView
	Pager           pager
}

type moduleView struct {
	Name    string
	Changes []changeView
	Modules []*moduleView
}

type changeView struct {
	api.ResourceChange
	// Name is the address within its module.
	Name, Sign, Because string
	Open                bool
}

func (s *site) viewChanges(ctx context.Context, run runView) (*changesView, error) {
	q := run.Query
	plan, err := s.Service.Plan(ctx, run.ID, api.PlanFilter{Action: q.Action, Search: strings.TrimSpace(q.Search), Offset: q.Offset, Limit: changesPerPage})
	if err != nil {
		return nil, err
	}
	view := &changesView{Matching: plan.Matching, Unmarked: plan.Unmarked}
	view.Tallies, view.Total = tallies(plandiff.Actions, plan.Actions)
	for _, change := range plan.Resources {
		shown := changeView{
			ResourceChange: change, Name: strings.TrimPrefix(change.Address, change.Module+"."), Sign: actionSigns[change.Action],
			Because: cmp.Or(reasons[change.Reason], strings.ReplaceAll(change.Reason, "_", " ")),
			Open:    plan.Matching <= fewChanges || change.Action != "create" && change.Action != "delete",
		}
		if change.Output {
			shown.Name = strings.TrimPrefix(change.Address, "output.")
			view.Outputs = append(view.Outputs, shown)
		} else {
			module := view.Root.descend(moduleCall.FindAllString(change.Module, -1))
			module.Changes = append(module.Changes, shown)
		}
	}
	view.Pager = offsetPager(q.Offset, len(plan.Resources), plan.Matching, changesPerPage, func(offset string) string {
		return s.link(run.Path, "tab", changesTab, "action", q.Action, "search", q.Search, "offset", offset)
	})
	return view, nil
}

// descend relies on the changes being sorted by module.
func (m *moduleView) descend(calls []string) *moduleView {
	for _, call := range calls {
		if len(m.Modules) == 0 || m.Modules[len(m.Modules)-1].Name != call {
			m.Modules = append(m.Modules, &moduleView{Name: call})
		}
		m = m.Modules[len(m.Modules)-1]
	}
	return m
}

func offsetPager(offset, shown, total, perPage int, link func(offset string) string) pager {
	p := pager{BackLabel: "Previous", OnLabel: "Next"}
	if shown > 0 {
		p.Place = fmt.Sprintf("%s to %s of %s", humanize.Comma(int64(offset+1)), humanize.Comma(int64(offset+shown)), humanize.Comma(int64(total)))
	}
	if offset > 0 {
		p.Back = link(strconv.Itoa(max(0, min(offset, total)-perPage)))
	}
	if shown > 0 && offset+shown < total {
		p.On = link(strconv.Itoa(offset + shown))
	}
	return p
}
