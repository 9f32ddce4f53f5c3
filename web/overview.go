package web

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
)

func (s *site) overview(c echo.Context) error {
	view, err := s.Service.Overview(c.Request().Context())
	if err != nil {
		return err
	}
	const rows = 25
	data := struct {
		Attention       paged[api.Attention]
		Running, Queued excerpt[api.RunSummary]
		Waiting         excerpt[api.Attention]
	}{slice(s, c, view.Attention), firstOf(view.Running, rows), firstOf(view.Queued, rows), firstOf(view.Waiting, rows)}
	// Work can begin at any time, so an idle overview refreshes too.
	return s.render(c, http.StatusOK, page{Template: "overview", Title: "Overview", Section: "/", Live: true, Data: data})
}

func (s *site) confirmFreeze(c echo.Context) error {
	return s.render(c, http.StatusOK, page{Template: "freeze", Title: "Freeze all applies", Section: "/"})
}

func (s *site) setFreeze(frozen bool, message string) echo.HandlerFunc {
	return func(c echo.Context) error {
		if _, err := s.Service.SetFreeze(c.Request().Context(), auth.UserOf(c).Name, frozen, c.FormValue("reason")); err != nil {
			return err
		}
		return s.redirect(c, "/", message)
	}
}
