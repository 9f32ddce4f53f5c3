package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/sluice/sluice/internal/comment"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// showRun serves a run's log, which holds its whole plan.
func (s *Server) showRun(c echo.Context) error {
	var run store.Run
	var found bool
	if err := s.store.View(c.Request().Context(), func(tx store.Tx) { run, found = tx.Run(c.Param("id")) }); err != nil {
		return err
	}
	if !found {
		return c.String(http.StatusNotFound, "There is no such run.\n")
	}
	state := "running; reload for more"
	switch {
	case run.Result != nil:
		state = strings.TrimSpace(string(run.Result.Outcome) + "\n\n" + run.Result.Error)
	case run.Started.IsZero():
		state = "queued"
	}
	heading := fmt.Sprintf("%s of %s for %s: %s\n\n", run.Spec.Op, run.Spec.Stack.Name, run.Pull, state)
	if run.Spec.PlanID != "" {
		heading += "The plan: " + s.config.PublicURL + "/runs/" + run.Spec.PlanID + "\n\n"
	}
	log, err := s.executor.Log(run.Spec.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return c.String(http.StatusOK, heading)
	} else if err != nil {
		return err
	}
	defer log.Close()
	return c.Stream(http.StatusOK, echo.MIMETextPlainCharsetUTF8, io.MultiReader(strings.NewReader(heading), log))
}

// showPull serves what the live comment shows, uncut.
func (s *Server) showPull(c echo.Context) error {
	repo, last := path.Split(strings.TrimPrefix(c.Request().URL.Path, "/pulls/"))
	host, repoPath, _ := strings.Cut(strings.TrimSuffix(repo, "/"), "/")
	number, _ := strconv.Atoi(last)
	id := vcs.PullID{Repo: vcs.Repo{Host: host, Path: repoPath}, Number: number}

	var pull *store.Pull
	var view comment.View
	err := s.store.View(c.Request().Context(), func(tx store.Tx) {
		if pull = tx.Pull(id); s.forges[host] != nil {
			view = decide.View(tx, pull, s.forges[host].style)
		}
	})
	if err != nil {
		return err
	}
	if view.Head == "" {
		return c.String(http.StatusNotFound, "Sluice knows no such pull request.\n")
	}
	masker, err := s.maskerFor(pull.Policy.Redact)
	if err != nil {
		return err
	}
	return c.String(http.StatusOK, masker.Mask(comment.Plain(view)))
}
