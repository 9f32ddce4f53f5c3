package checkout

import (
	"context"
	"net/url"
	"path/filepath"
	"testing"

	mirrors "github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

func TestGitAnswersForASubmoduleInsideIt(t *testing.T) {
	ctx := t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	world, err := forgetest.NewGitHub(t.TempDir())
	check(err)
	defer world.Close()
	commits := map[string]string{}
	files := forgetest.Files{"a": "a"}
	for _, name := range []string{"inner", "lib", "infra"} {
		repo, err := world.NewRepo(ctx, forgetest.RepoOptions{Name: name, Public: true, Files: files})
		check(err)
		commits[name], err = repo.Push(ctx, "main", nil)
		check(err)
		files = forgetest.Files{".gitmodules": "[submodule \"x\"]\npath = v/" + name + "\nurl = ../" + name + ".git", "v/" + name: forgetest.Submodule(commits[name])}
	}
	remote := vcs.Remote{URL: world.Account().URL + "/acme/infra.git"}
	mirror, err := mirrors.OpenMirror(ctx, filepath.Join(t.TempDir(), "infra.git"))
	check(err)
	_, err = mirror.Fetch(ctx, remote, "refs/heads/main")
	check(err)
	commit, err := mirrors.NewFetcher().Complete(ctx, mirror, commits["infra"], mirrors.Origin{
		Remote: func(context.Context) (vcs.Remote, error) { return remote, nil },
		Access: func(context.Context, url.URL) (mirrors.Access, error) { return mirrors.Access{}, nil },
	})
	check(err)

	c := gittest.New(t)
	check(Create(ctx, mirror.Dir(), commit, filepath.Join(c.Dir, "run")))
	for dir, want := range map[string]string{"run": commit, "run/v/lib": commits["lib"], "run/v/lib/v/inner": commits["inner"]} {
		if got := c.Git("-C", dir, "log", "-1", "--format=%H") + c.Git("-C", dir, "rev-parse", "--show-prefix") + c.Git("-C", dir, "status", "--short"); got != want {
			t.Errorf("in %s git says %q, want %q", dir, got, want)
		}
	}
}
