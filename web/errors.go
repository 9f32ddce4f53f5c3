package web

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
)

type failure struct {
	Status  int
	Message string
}

// errorPages leaves to others the paths that programs ask for.
func (s *site) errorPages(others echo.HTTPErrorHandler) echo.HTTPErrorHandler {
	return func(err error, c echo.Context) {
		request := c.Request()
		if path := request.URL.Path; strings.HasPrefix(path, "/api/") || path == "/events" || path == "/metrics" {
			others(err, c)
			return
		}
		if c.Response().Committed || request.Context().Err() != nil {
			return
		}
		f := failureOf(err)
		if f.Status >= http.StatusInternalServerError {
			slog.Error("a page has failed", "path", request.URL.Path, "error", err)
		}
		signIn := s.link("/sign-in")
		if request.Method == http.MethodGet {
			signIn += "?next=" + url.QueryEscape(request.URL.RequestURI())
		}
		data := struct {
			failure
			SignIn string
		}{f, signIn}
		if err := s.render(c, f.Status, page{Template: "error", Title: f.title(), Data: data}); err != nil {
			others(err, c)
		}
	}
}

func failureOf(err error) failure {
	if refusal, known := errors.AsType[*api.Error](err); known {
		return failure{refusal.Status(), refusal.Message}
	}
	refusal, known := errors.AsType[*echo.HTTPError](err)
	if !known || refusal.Code >= http.StatusInternalServerError {
		return failure{http.StatusInternalServerError, "Sluice could not make this page. The server's log has the cause."}
	}
	message, _ := refusal.Message.(string)
	if message == http.StatusText(http.StatusNotFound) {
		message = "There is no page at this address."
	}
	return failure{refusal.Code, message}
}

func (f failure) title() string {
	switch f.Status {
	case http.StatusUnauthorized:
		return "Sign in first"
	case http.StatusForbidden:
		return "Not allowed"
	case http.StatusNotFound:
		return "Not found"
	case http.StatusConflict:
		return "Not possible now"
	case http.StatusInternalServerError:
		return "Something went wrong"
	}
	return "That request makes no sense"
}
