package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/store"
)

func (s *Server) routes() http.Handler {
	e := echo.New()
	e.POST("/events", s.receiveWebhook)
	e.GET("/healthz", func(c echo.Context) error { return c.String(http.StatusOK, "ok\n") })
	e.GET("/readyz", s.ready)
	e.GET("/runs/:id", s.showRun, s.requireToken)
	e.GET("/pulls/*", s.showPull, s.requireToken)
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

// requireToken takes the token as a bearer token, or as the password that a
// browser asks for. Links in public comments lead here.
func (s *Server) requireToken(next echo.HandlerFunc) echo.HandlerFunc {
	want := sha256.Sum256([]byte(s.config.APIToken.Reveal()))
	return func(c echo.Context) error {
		_, token, basic := c.Request().BasicAuth()
		if !basic {
			token = strings.TrimPrefix(c.Request().Header.Get(echo.HeaderAuthorization), "Bearer ")
		}
		header := c.Response().Header()
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		header.Set(echo.HeaderCacheControl, "no-store")
		if got := sha256.Sum256([]byte(token)); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			header.Set(echo.HeaderWWWAuthenticate, `Basic realm="Sluice"`)
			return c.String(http.StatusUnauthorized, "Sign in with any name, and Sluice's API token as the password.\n")
		}
		return next(c)
	}
}
