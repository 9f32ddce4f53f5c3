package server

import (
	"context"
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
	mountProbes(e, s.store, s.underway, s.config.DataDir)
	web.Mount(e, web.Config{Service: s.console(), Gate: s.gate, Prefix: s.gate.Prefix()})
	rest.Mount(e, s.console(), s.sendBackup, s.gate, s.log)
	return e
}

func mountProbes(e *echo.Echo, records store.Store, runs *underway, dataDir string) {
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", func(c echo.Context) error { return ready(c, records, runs, dataDir) })
}

func ready(c echo.Context, records store.Store, runs *underway, dataDir string) error {
	if runs.draining() {
		return c.String(http.StatusServiceUnavailable, "draining\n")
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), storePatience)
	defer cancel()
	if err := records.View(ctx, func(tx store.Tx) { tx.Freeze() }); err != nil {
		return c.String(http.StatusServiceUnavailable, "the store cannot be read\n")
	}
	if err := checkRoom(dataDir); err != nil {
		return c.String(http.StatusServiceUnavailable, err.Error()+"\n")
	}
	return c.String(http.StatusOK, "ok\n")
}
