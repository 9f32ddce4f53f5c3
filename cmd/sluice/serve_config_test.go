package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/server"
)

func TestTheAdminTokenIsMadeOnceAndKeptPrivate(t *testing.T) {
	empty := fileWith(t, "\n")
	if err := os.Chmod(empty, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{filepath.Join(t.TempDir(), "admin-token"), empty} {
		made, err := keptToken(path)
		if err != nil || len(made) < 26 {
			t.Fatalf("got %d characters and %v", len(made), err)
		}
		if again, err := keptToken(path); err != nil || again != made {
			t.Errorf("the second start has another token, or %v", err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
			t.Errorf("the file is %v, %v", info, err)
		}
	}
}

func TestOIDCFlags(t *testing.T) {
	o, err := loadOptions(nil, "--oidc-issuer", "https://login.test", "--oidc-admins", " Site Reliability, ann@acme.test,", "--oidc-scopes", "email groups,profile")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := o.oidc(); err == nil || !strings.Contains(err.Error(), "needs --public-url") {
		t.Errorf("with no public URL, got %v", err)
	}
	o.PublicURL = "https://sluice.test"
	got, err := o.oidc()
	if err != nil || !slices.Equal(got.Admins, []string{"Site Reliability", "ann@acme.test"}) || len(got.Scopes) != 3 || got.Viewers != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestModuleFlags(t *testing.T) {
	const forges = "--public-url http://sluice.test --gitlab-token bot-token --gitlab-webhook-secret hook-secret " +
		"--gitea-url http://Gitea.test:80/git/ --gitea-token other-token --gitea-webhook-secret hook-secret "
	for flags, want := range map[string]string{
		"--module-token reader": "[https://gitlab.com http://gitea.test/git]",
		"--module-token reader --module-token-hosts Git.test:8443,gitea.test": "[https://git.test:8443 http://gitea.test/git]",
		"--module-token reader --module-token-hosts http://git.test":          "is not a host",
		"--module-token bot-token":                                            "one of the server's own secrets",
		"--module-token-hosts git.test":                                       "needs --module-token",
		"--github-app-module-token":                                           "needs --github-app-id",
		"--github-app-module-token --module-token reader":                     "not both",
	} {
		var o serveOptions
		set := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		o.bind(set)
		if err := set.Parse(strings.Fields(forges + flags)); err != nil {
			t.Fatal(err)
		}
		config, err := o.serverConfig(nil)
		if err == nil && o.ModuleToken == o.GitLabToken {
			_, err = server.New(config)
		}
		got := "[" + strings.Join(config.Modules.Sites, " ") + "]"
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", flags, got, want)
		}
	}
}
