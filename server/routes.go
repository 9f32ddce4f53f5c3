package server

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/store"
)

func (s *Server) routes() *echo.Echo {
	e := echo.New()
	e.Pre(s.gate.Front)
	e.POST("/events", s.receiveWebhook)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready)
	e.GET("/runs/:id", s.showRun, s.gate.Require(auth.Viewer))
	e.GET("/pulls/*", s.showPull, s.gate.Require(auth.Viewer))
	return e
}

func (s *Server) ready(c echo.Context) error {
	if s.underway.draining() {
		return c.String(http.StatusServiceUnavailable, "draining\n")
	}
	if err := s.store.View(c.Request().Context(), func(store.Tx) {}); err != nil {
		return c.String(http.StatusServiceUnavailable, "the store cannot be read\n")
	}
	return c.String(http.StatusOK, "ok\n")
}
