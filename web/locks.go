package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/auth"
)

func (s *site) locks(c echo.Context) error {
	locks, err := s.Service.Locks(c.Request().Context())
	if err != nil {
		return err
	}
	search := c.QueryParam("q")
	locks = slices.DeleteFunc(locks, func(lock api.Lock) bool {
		return !mentions(search, lock.State, lock.Holder.Stack, lock.Holder.Pull.String(), lock.Holder.Pull.Author)
	})
	data := struct {
		paged[api.Lock]
		Search string
	}{slice(s, c, locks), search}
	return s.render(c, http.StatusOK, page{Template: "locks", Title: "Locks", Section: "/locks", Data: data})
}

func mentions(search string, texts ...string) bool {
	search = strings.ToLower(strings.TrimSpace(search))
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), search) })
}

func (s *site) confirmRelease(c echo.Context) error {
	locks, err := s.Service.Locks(c.Request().Context())
	if err != nil {
		return err
	}
	at := slices.IndexFunc(locks, func(lock api.Lock) bool { return lock.State == c.QueryParam("state") })
	if at < 0 {
		return &api.Error{Kind: api.ErrNotFound, Message: "Nobody holds that lock."}
	}
	return s.render(c, http.StatusOK, page{Template: "release", Title: "Release a lock", Section: "/locks", Data: locks[at]})
}

func (s *site) release(c echo.Context) error {
	var release api.Release
	if err := c.Bind(&release); err != nil {
		return &api.Error{Kind: api.ErrInvalid, Message: "The form does not name a lock's holder. Start again from the list of locks."}
	}
	// A form's field would not bring back every character that a state can have.
	release.State = c.QueryParam("state")
	receipt, err := s.Service.ReleaseLock(c.Request().Context(), auth.UserOf(c).Name, release)
	if err != nil {
		return err
	}
	return s.redirect(c, "/locks", receipt.Message)
}
