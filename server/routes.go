package server

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/rest"
	"github.com/sluice/sluice/web"
)

func (s *Server) routes() *echo.Echo {
	e := echo.New()
	e.Pre(s.gate.Front)
	e.POST("/events", s.receiveWebhook, s.countWebhook)
	e.GET("/metrics", echo.WrapHandler(s.metrics.Handler), s.admitScraper)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready)
	web.Mount(e, web.Config{Service: s.console(), Gate: s.gate, Prefix: s.gate.Prefix()})
	rest.Mount(e, s.console(), s.sendBackup, s.gate, s.log)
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
