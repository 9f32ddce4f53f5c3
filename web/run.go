package web

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
)

const changesTab, resourcesTab, logTab = "changes", "resources", "log"

// runQuery is what a run's page is asked to show.
type runQuery struct {
	Tab string `query:"tab"`
	// Action and Search filter the changes, and State an apply's resources. Offset pages either.
	Action string `query:"action"`
	Search string `query:"search"`
	State  string `query:"state"`
	Offset int    `query:"offset"`
	// One of these offsets picks a part of the log, in place of its end.
	From   *int64 `query:"from"`
	Before *int64 `query:"before"`
	Line   *int64 `query:"line"`
	Find   string `query:"find"`
}

type runView struct {
	api.Run
	Query runQuery
	// Path leads from the server's root to the page.
	Path     string
	Admin    bool
	Progress *progressView
	Changes  *changesView
	// NoChanges is why the changes cannot be shown.
	NoChanges string
	Log       *logView
}

func (s *site) runRoutes(e *echo.Echo) {
	viewer, admin := s.Gate.Require(auth.Viewer), s.Gate.Require(auth.Admin)
	e.GET("/runs/:id", s.showRun, viewer)
	e.GET("/runs/:id/status", s.showRunStatus, viewer)
	e.GET("/runs/:id/log", s.downloadLog, viewer)
	e.GET("/runs/:id/log/stream", s.streamLog, viewer)
	e.GET("/runs/:id/cancel", s.confirmCancel, admin)
	e.POST("/runs/:id/cancel", s.cancelRun, admin)
}

func runPath(id string) string { return "/runs/" + url.PathEscape(id) }

func (v runView) Over() bool    { return v.State != "queued" && v.State != "running" }
func (v runView) HasPlan() bool { return v.Counts != nil || v.Op == "apply" }

// Noun goes before "of" and the stack's name.
func (v runView) Noun() string {
	switch v.Op {
	case "drift":
		return "drift check"
	case "hooks":
		return "run of hooks"
	case "state-rm":
		return "state rm"
	}
	return v.Op
}

type phaseView struct {
	Name string
	Took time.Duration
	// Percent is of the longest phase.
	Percent int
}

func (v runView) PhaseViews() (views []phaseView) {
	longest := 0.001
	for _, phase := range v.Phases {
		longest = max(longest, phase.Seconds)
	}
	for _, phase := range v.Phases {
		views = append(views, phaseView{phase.Name, time.Duration(phase.Seconds * float64(time.Second)), int(phase.Seconds / longest * 100)})
	}
	return views
}

// runStatus is the part of the page that changes while the run does, apart from the log.
func (s *site) runStatus(c echo.Context) (view runView, err error) {
	if (&echo.DefaultBinder{}).BindQueryParams(c, &view.Query) != nil || view.Query.Offset < 0 {
		return view, echo.NewHTTPError(http.StatusBadRequest, "An offset must be a whole number, from zero up.")
	}
	ctx := c.Request().Context()
	if view.Run, err = s.Service.Run(ctx, c.Param("id")); err != nil {
		return view, err
	}
	view.Path, view.Admin = runPath(view.ID), auth.UserOf(c).Role == auth.Admin
	switch tab := &view.Query.Tab; {
	case *tab == "" && view.Counts != nil:
		*tab = changesTab
	case *tab == "":
		*tab = logTab
	case *tab != logTab && *tab != changesTab && (*tab != resourcesTab || view.Op != "apply"):
		return view, echo.ErrNotFound
	}
	if view.Op == "apply" {
		view.Progress, err = s.viewProgress(ctx, view)
	}
	return view, err
}

func (s *site) showRun(c echo.Context) error {
	view, err := s.runStatus(c)
	if err != nil {
		return err
	}
	switch ctx := c.Request().Context(); view.Query.Tab {
	case changesTab:
		if view.Changes, err = s.viewChanges(ctx, view); errors.Is(err, api.ErrNotFound) {
			view.NoChanges, err = err.Error(), nil
		}
	case logTab:
		view.Log, err = s.viewLog(ctx, view)
	}
	if err != nil {
		return err
	}
	return s.render(c, http.StatusOK, page{Template: "run", Title: view.Stack + ": " + view.Op, Section: "/runs", Data: view})
}

func (s *site) showRunStatus(c echo.Context) error {
	view, err := s.runStatus(c)
	if err != nil {
		return err
	}
	return s.execute(c, http.StatusOK, "run", "status", view)
}

func (s *site) confirmCancel(c echo.Context) error {
	run, err := s.Service.Run(c.Request().Context(), c.Param("id"))
	if err != nil {
		return err
	}
	view := runView{Run: run, Path: runPath(run.ID)}
	if view.Over() {
		return s.redirect(c, view.Path, "That run has ended.")
	}
	return s.render(c, http.StatusOK, page{Template: "run-cancel", Title: "Cancel this " + view.Noun() + "?", Section: "/runs", Data: view})
}

func (s *site) cancelRun(c echo.Context) error {
	receipt, err := s.Service.CancelRun(c.Request().Context(), auth.UserOf(c).Name, c.Param("id"))
	if err != nil {
		return err
	}
	return s.redirect(c, runPath(c.Param("id")), receipt.Message)
}
