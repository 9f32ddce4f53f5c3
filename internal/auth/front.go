package auth

import (
	"strings"

	"github.com/labstack/echo/v4"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Front goes before the router, with Echo.Pre. It takes the prefix off a path
// that still has it, and sets the headers of every response.
func (g *Gate) Front(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		target := c.Request().URL
		if rest, found := strings.CutPrefix(target.Path, g.prefix); found && (rest == "" || rest[0] == '/') {
			target.Path, target.RawPath = max(rest, "/"), strings.TrimPrefix(target.RawPath, g.prefix)
		}
		header := c.Response().Header()
		header.Set(echo.HeaderContentSecurityPolicy, contentPolicy)
		header.Set(echo.HeaderXContentTypeOptions, "nosniff")
		// With no-referrer, a browser would send our own forms with "Origin: null".
		header.Set(echo.HeaderReferrerPolicy, "same-origin")
		if !strings.HasPrefix(target.Path, "/assets/") {
			header.Set(echo.HeaderCacheControl, "no-store")
		}
		return next(c)
	}
}
