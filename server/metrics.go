package server

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/auth"
)

// admitScraper lets in the metrics token, beside every viewer.
func (s *Server) admitScraper(next echo.HandlerFunc) echo.HandlerFunc {
	asViewer := s.gate.Require(auth.Viewer)(next)
	if s.config.MetricsToken == "" {
		return asViewer
	}
	want := sha256.Sum256([]byte("Bearer " + s.config.MetricsToken.Reveal()))
	return func(c echo.Context) error {
		got := sha256.Sum256([]byte(c.Request().Header.Get(echo.HeaderAuthorization)))
		if subtle.ConstantTimeCompare(got[:], want[:]) == 1 {
			return next(c)
		}
		return asViewer(c)
	}
}

func (s *Server) countWebhook(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		defer func() { s.metrics.Webhook(c.Response().Status) }()
		return next(c)
	}
}
