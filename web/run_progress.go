package web

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/api"
)

// The log's tab has the most urgent few of an apply's resources, and their own tab a page.
const resourcesAtAGlance, resourcesPerPage = 6, 100

type progressView struct {
	Tallies     []tally
	Total, Done int
	Rows        []progressRow
	// Hidden counts those that a glance leaves out.
	Hidden int
	Pager  pager
}

type progressRow struct {
	api.ResourceProgress
	Took string
}

func (s *site) viewProgress(ctx context.Context, run runView) (*progressView, error) {
	resources, err := s.Service.Progress(ctx, run.ID)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, r := range resources {
		counts[r.State]++
	}
	view := &progressView{Done: counts["done"]}
	view.Tallies, view.Total = tallies(api.ProgressStates, counts)
	slices.SortStableFunc(resources, func(a, b api.ResourceProgress) int {
		return slices.Index(api.ProgressStates, a.State) - slices.Index(api.ProgressStates, b.State)
	})
	switch q := run.Query; q.Tab {
	case resourcesTab:
		resources = slices.DeleteFunc(resources, func(r api.ResourceProgress) bool { return q.State != "" && r.State != q.State })
		matching := len(resources)
		resources = resources[min(q.Offset, matching):]
		resources = resources[:min(resourcesPerPage, len(resources))]
		view.Pager = offsetPager(q.Offset, len(resources), matching, resourcesPerPage, func(offset string) string {
			return s.link(run.Path, "tab", resourcesTab, "state", q.State, "offset", offset)
		})
	case logTab:
		resources = resources[:min(resourcesAtAGlance, len(resources))]
		view.Hidden = view.Total - len(resources)
	default:
		resources = nil
	}
	for _, r := range resources {
		row := progressRow{ResourceProgress: r}
		switch {
		case r.State == "running":
			row.Took = duration(time.Since(r.Started))
		case !r.Started.IsZero() && !r.Ended.IsZero():
			row.Took = duration(r.Ended.Sub(r.Started))
		}
		view.Rows = append(view.Rows, row)
	}
	return view, nil
}
