package server

import (
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/testing/golden"
)

func TestRoutesArePinned(t *testing.T) {
	var lines []string
	for _, route := range newWalker(t).routes.Routes() {
		if route.Method != echo.RouteNotFound {
			lines = append(lines, route.Path+" "+route.Method)
		}
	}
	golden.Pin(t, "routes", lines)
}
