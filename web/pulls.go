package web

import (
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/vcs"
)

func (s *site) pulls(c echo.Context) error {
	pulls, err := s.Service.Pulls(c.Request().Context())
	if err != nil {
		return err
	}
	search := c.QueryParam("q")
	pulls = slices.DeleteFunc(pulls, func(p api.PullSummary) bool { return !mentions(search, p.String(), p.Title, p.Author, p.HeadBranch) })
	data := struct {
		paged[api.PullSummary]
		Search string
	}{slice(s, c, pulls), search}
	return s.render(c, http.StatusOK, page{Template: "pulls", Title: "Pull requests", Section: "/pulls", Data: data})
}

type pullPage struct {
	api.Pull
	Rows paged[api.PullStack]
	// States counts the stacks by state, and Only is the one that is shown.
	States map[string]int
	Only   string
	// Troubled are the stacks of all pages that an interrupted apply has left its mark on.
	Troubled []api.PullStack
}

func (s *site) pull(c echo.Context) error {
	repo, last := path.Split(strings.TrimPrefix(c.Request().URL.Path, "/pulls/"))
	number, err := strconv.Atoi(last)
	if err != nil {
		return echo.ErrNotFound
	}
	pull, err := s.Service.Pull(c.Request().Context(), vcs.PullID{Repo: vcs.ParseRepo(strings.TrimSuffix(repo, "/")), Number: number})
	if err != nil {
		return err
	}
	data := pullPage{Pull: pull, States: map[string]int{}, Only: c.QueryParam("state")}
	var rows []api.PullStack
	for _, stack := range pull.Stacks {
		data.States[stack.State]++
		if data.Only == "" || stack.State == data.Only {
			rows = append(rows, stack)
		}
		if stack.Interruption != nil || len(stack.Orphans) > 0 {
			data.Troubled = append(data.Troubled, stack)
		}
	}
	data.Rows = slice(s, c, rows)
	// A push, an approval or a comment can come for as long as it is open.
	live := pull.State == string(vcs.Open) || pull.State == string(vcs.Merged) && pull.Settled < pull.Total || data.States["applying"]+data.States["interrupted"] > 0
	title := strings.TrimSpace(pull.Title + " #" + last)
	return s.render(c, http.StatusOK, page{Template: "pull", Title: title, Section: "/pulls", Live: live, Data: data})
}
