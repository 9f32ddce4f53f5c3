package web

import (
	"net/http"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
)

func bindFilter[F any](c echo.Context) (filter F, err error) {
	if err := new(echo.DefaultBinder).BindQueryParams(c, &filter); err != nil {
		return filter, &api.Error{Kind: api.ErrInvalid, Message: "`limit` must be a number."}
	}
	return filter, nil
}

// choice is a filter's list of values.
type choice struct {
	Chosen  string
	Options []string
}

// repoChoice also offers the chosen one, which may have history but no stacks.
func (s *site) repoChoice(c echo.Context, chosen string) (choice, error) {
	repos, err := s.Service.Repos(c.Request().Context())
	if chosen != "" && !slices.Contains(repos, chosen) {
		repos = append(repos, chosen)
	}
	return choice{chosen, repos}, err
}

func (s *site) runList(c echo.Context) error {
	filter, err := bindFilter[api.RunFilter](c)
	if err != nil {
		return err
	}
	runs, err := s.Service.Runs(c.Request().Context(), filter)
	if err != nil {
		return err
	}
	repos, err := s.repoChoice(c, filter.Repo)
	if err != nil {
		return err
	}
	data := struct {
		paged[api.RunSummary]
		Filter        api.RunFilter
		Filtered      bool
		Repos, States choice
	}{history(s, c, runs), filter, filter != api.RunFilter{Paging: filter.Paging}, repos, choice{filter.State, api.RunStates}}
	return s.render(c, http.StatusOK, page{Template: "history", Title: "Runs", Section: "/runs", Data: data})
}

func (s *site) audit(c echo.Context) error {
	filter, err := bindFilter[api.AuditFilter](c)
	if err != nil {
		return err
	}
	entries, err := s.Service.Audit(c.Request().Context(), filter)
	if err != nil {
		return err
	}
	repos, err := s.repoChoice(c, filter.Repo)
	if err != nil {
		return err
	}
	data := struct {
		paged[api.AuditEntry]
		Filter   api.AuditFilter
		Filtered bool
		Repos    choice
	}{history(s, c, entries), filter, filter != api.AuditFilter{Paging: filter.Paging}, repos}
	return s.render(c, http.StatusOK, page{Template: "audit", Title: "Audit", Section: "/audit", Data: data})
}

func (s *site) deliveries(c echo.Context) error {
	paging, err := bindFilter[api.Paging](c)
	if err != nil {
		return err
	}
	deliveries, err := s.Service.Deliveries(c.Request().Context(), paging)
	if err != nil {
		return err
	}
	return s.render(c, http.StatusOK, page{Template: "deliveries", Title: "Webhook deliveries", Section: "/audit", Data: history(s, c, deliveries)})
}
