package web

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
)

// contextLines are shown above a line that a search has found.
const contextLines = 3

type logView struct {
	api.LogChunk
	// Context and Marked precede Text.
	Context, Marked string
	// AtEnd has the text scrolled to its end, and Tail says that there is no later text yet.
	AtEnd, Tail bool
	Matches     *api.LogMatches
}

func (v logView) Length() string { return humanize.Bytes(uint64(v.Size)) }

func (s *site) viewLog(ctx context.Context, run runView) (view *logView, err error) {
	view = &logView{}
	q := run.Query
	switch {
	case q.Line != nil:
		if view.LogChunk, err = s.Service.Log(ctx, run.ID, *q.Line); err != nil {
			return nil, err
		}
		var above api.LogChunk
		above, err = s.Service.LogBefore(ctx, run.ID, view.Offset)
		lines := strings.SplitAfter(above.Text, "\n")
		view.Context = strings.Join(lines[max(0, len(lines)-1-contextLines):], "")
		view.Marked, view.Text, _ = strings.Cut(view.Text, "\n")
	case q.From != nil:
		view.LogChunk, err = s.Service.Log(ctx, run.ID, *q.From)
	case q.Before != nil:
		view.LogChunk, err = s.Service.LogBefore(ctx, run.ID, *q.Before)
		view.AtEnd = true
	default:
		view.LogChunk, err = s.Service.LogBefore(ctx, run.ID, math.MaxInt64)
		view.AtEnd, view.Tail = true, true
	}
	if view.Tail = view.Tail || view.Next == view.Size; err == nil && q.Find != "" {
		view.Matches = &api.LogMatches{}
		*view.Matches, err = s.Service.SearchLog(ctx, run.ID, q.Find)
	}
	return view, err
}

func (s *site) downloadLog(c echo.Context) error {
	return api.DownloadLog(c.Response(), c.Request(), s.Service, c.Param("id"))
}

func (s *site) streamLog(c echo.Context) error {
	offset, err := strconv.ParseInt(c.QueryParam("offset"), 10, 64)
	if err != nil && c.QueryParam("offset") != "" {
		return echo.NewHTTPError(http.StatusBadRequest, "An offset must be a whole number.")
	}
	return api.StreamLog(c.Response(), c.Request(), s.Service, c.Param("id"), offset)
}
