package repos

import (
	"net/url"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/gitlab"
)

func TestOnlyAnAllowedRepositoryOfTheForgeGetsTheCredential(t *testing.T) {
	world, err := forgetest.NewGitLab(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer world.Close()
	var own vcs.Repo
	for _, name := range []string{"secret", "lib", "infra"} {
		repo, err := world.NewRepo(t.Context(), forgetest.RepoOptions{Name: name, Files: forgetest.Files{"a": ""}})
		if err != nil {
			t.Fatal(err)
		}
		own = repo.ID()
	}
	account, group := world.Account(), strings.TrimSuffix(own.Path, "/infra")
	adapter, err := gitlab.New(gitlab.Config{URL: account.URL, Token: secret.Value(account.Token), WebhookSecret: "hook"})
	if err != nil {
		t.Fatal(err)
	}
	s := &Repos{Forges: map[string]*Forge{own.Host: NewForge(adapter)}}
	if s.Allowlist, err = NewAllowlist([]string{own.Host + "/*", "!*/secret"}); err != nil {
		t.Fatal(err)
	}

	site := account.URL + "/" + group
	for written, want := range map[string]string{
		site + "/lib":     site + "/lib.git with the credential",
		site + "/lib.git": site + "/lib.git with the credential",
		"ssh://127.0.0.1:2222/" + group + "/lib.git": site + "/lib.git with the credential",
		"ssh://127.0.0.1/" + group + "/secret.git":   site + "/secret.git",
		site + "/secret.git":                         "",
		site + "/SECRET":                             "",
		site + "/%73ecret.git":                       "",
		site + "/secret.git.git":                     "",
		site + "/secret.wiki.git":                    "",
		site + "/lib/%252e%252e/secret.git":          "",
		"http://127.0.0.1:1/" + group + "/lib.git":   "",
		"ssh://localhost/" + group + "/lib.git":      "",
	} {
		address, err := url.Parse(written)
		if err != nil {
			t.Fatal(err)
		}
		access, err := s.access(t.Context(), own, *address)
		got := access.URL
		if access.Password != "" {
			got += " with the credential"
		}
		if err != nil || got != want {
			t.Errorf("%s is read as %q (%v), want %q", written, got, err, want)
		}
	}
}
