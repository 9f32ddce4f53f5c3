package contract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

// OwnPrefix starts the names of the statuses that the bot sets.
const OwnPrefix = "sluice/"

// Scene is a test with a new repository of its own.
type Scene struct {
	*testing.T
	Ctx   context.Context
	Forge vcs.Forge
	World forgetest.World
	Repo  forgetest.Repo

	subject    Subject
	deliveries chan Delivery
}

// Delivery is a webhook as it arrived.
type Delivery struct {
	Header http.Header
	Body   []byte
}

var repoCount atomic.Int64

// NewScene connects the adapter to world, and makes a repository there.
func (s Subject) NewScene(t *testing.T, world forgetest.World) *Scene {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	scene := &Scene{T: t, Ctx: ctx, World: world, subject: s, deliveries: make(chan Delivery, 1000)}
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			scene.deliveries <- Delivery{Header: r.Header, Body: body}
		}
	}))
	t.Cleanup(receiver.Close)
	var err error
	scene.Forge, err = s.Connect(world.Account())
	scene.Must(err)
	scene.Repo, err = world.NewRepo(ctx, forgetest.RepoOptions{
		// client-go escapes a dot in a path.
		Name:       fmt.Sprintf("infra.%d", repoCount.Add(1)),
		Files:      forgetest.Files{"main.tf": "# main\n"},
		WebhookURL: receiver.URL,
	})
	scene.Must(err)
	return scene
}

// Must ends the test on an error.
func (s *Scene) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Equal reports how got differs from want.
func Equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// Push commits one file.
func (s *Scene) Push(branch, path, content string) string {
	s.Helper()
	commit, err := s.Repo.Push(s.Ctx, branch, forgetest.Files{path: content})
	s.Must(err)
	return commit
}

// Open opens a pull request from a new branch, and returns its head.
func (s *Scene) Open(options forgetest.PullOptions) (pull vcs.PullID, head string) {
	s.Helper()
	if options.ForkFiles == nil {
		head = s.Push(options.Branch, options.Branch+".tf", "# new\n")
	}
	number, err := s.Repo.Open(s.Ctx, options)
	s.Must(err)
	return vcs.PullID{Repo: s.Repo.ID(), Number: number}, head
}

// OpenChange opens a plain pull request from the branch "change".
func (s *Scene) OpenChange() (pull vcs.PullID, head string) {
	s.Helper()
	return s.Open(forgetest.PullOptions{Branch: "change"})
}

// Pull reads a pull request through the adapter.
func (s *Scene) Pull(id vcs.PullID) vcs.Pull {
	s.Helper()
	pull, err := s.Forge.Pull(s.Ctx, id)
	s.Must(err)
	return pull
}

// See reads a pull request past the adapter.
func (s *Scene) See(id vcs.PullID) forgetest.Page {
	s.Helper()
	page, err := s.Repo.See(s.Ctx, id.Number)
	s.Must(err)
	return page
}

// SetStatus sets one of the bot's statuses on the branch "change".
func (s *Scene) SetStatus(pull vcs.PullID, head, name string, state vcs.StatusState, description string) {
	s.Helper()
	s.Must(s.Forge.SetStatus(s.Ctx, pull, vcs.Status{Commit: head, Branch: "change", Name: OwnPrefix + name, State: state, Description: description}))
}

// WantBlocked expects a reason that holds words; with none, a pull request that is mergeable.
func (s *Scene) WantBlocked(pull vcs.PullID, words string) {
	s.Helper()
	got, err := s.Forge.Mergeable(s.Ctx, pull, OwnPrefix)
	s.Must(err)
	if got.Mergeable != (words == "") || got.Mergeable != (got.Reason == "") || !strings.Contains(got.Reason, words) {
		s.Errorf("got %+v, want the reason %q", got, words)
	}
}

func (s *Scene) wantMergeable(pull vcs.PullID) {
	s.Helper()
	s.WantBlocked(pull, "")
}

// Unavailable expects a failure that may pass, and returns the time for a retry.
func Unavailable(t testing.TB, err error) time.Time {
	t.Helper()
	unavailable, ok := errors.AsType[*vcs.UnavailableError](err)
	if !ok {
		t.Fatalf("got %v, want an UnavailableError", err)
	}
	return unavailable.RetryAt
}

// Refused expects a failure that will not pass, and whose text holds words.
func Refused(t testing.TB, err error, words string) {
	t.Helper()
	_, unavailable := errors.AsType[*vcs.UnavailableError](err)
	if err == nil || unavailable || errors.Is(err, vcs.ErrNotFound) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal that says %q", err, words)
	}
}

// clone is a local copy of the repository's branches, and of a pull request's head as "pull".
type clone struct {
	*Scene
	dir string
}

func (s *Scene) fetch(remote vcs.Remote, pull vcs.PullID) (clone, error) {
	s.Helper()
	address, err := url.Parse(remote.URL)
	s.Must(err)
	address.User = url.UserPassword(remote.User, remote.Password.Reveal())
	c := clone{Scene: s, dir: s.TempDir()}
	c.git("init", "--bare")
	_, err = c.try("fetch", address.String(), "refs/heads/*:refs/heads/*", s.Forge.PullRef(pull.Number)+":refs/pull")
	return c, err
}

func (s *Scene) clone(pull vcs.PullID) clone {
	s.Helper()
	remote, err := s.Forge.Remote(s.Ctx, pull.Repo)
	s.Must(err)
	c, err := s.fetch(remote, pull)
	s.Must(err)
	return c
}

func (c clone) git(args ...string) string {
	c.Helper()
	out, err := c.try(args...)
	c.Must(err)
	return out
}

func (c clone) try(args ...string) (string, error) {
	cmd := exec.CommandContext(c.Ctx, "git", args...)
	cmd.Dir = c.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
