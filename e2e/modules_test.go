package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testing/forgetest"
)

func TestAPrivateModuleNeedsTheToken(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"github", shared} {
		t.Run(kind, func(t *testing.T) {
			world, err := forgetest.NewGitHubApp(t.TempDir())
			must(t, err)
			t.Cleanup(func() { must(t, world.Close()) })
			team := newTeam(t, appWorld{world})
			if kind == shared {
				team.sluice.withWorker()
			}
			privateModuleStory(team, world.Account())
		})
	}
}

// appWorld has a token that is not empty, since the server's log is searched for it.
type appWorld struct{ forgetest.World }

func (w appWorld) Account() forgetest.Account {
	account := w.World.Account()
	account.Token = "ghs_"
	return account
}

func privateModuleStory(t *team, account forgetest.Account) {
	t.sluice.environ = append(t.sluice.environ, "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=http",
		"SLUICE_GITHUB_TOKEN=", "SLUICE_GITHUB_APP_KEY="+account.AppKey, fmt.Sprint("SLUICE_GITHUB_APP_ID=", account.AppID))
	t.begin(t.app("one"))
	_, err := t.world.NewRepo(t.Context(), forgetest.RepoOptions{Name: "modules", Files: files{"main.tf": resource("from afar")}})
	must(t.T, err)
	address, err := url.Parse(account.URL)
	must(t.T, err)
	calling := func(source string) files {
		return files{"app/main.tf": t.backend.block("app") + fmt.Sprintf("module \"m\" { source = %q }\n", source)}
	}
	p := t.open(calling("git::" + account.URL + "/acme/modules.git"))
	p.awaitComment("failed", "/runs/")
	wantText(t.T, p.log(), "could not read")

	t.sluice.stop(syscall.SIGTERM)
	kept := filepath.Join(t.TempDir(), "token")
	t.sluice.args = append(t.sluice.args, "--github-app-module-token")
	t.sluice.configure(fmt.Sprintf(`
workflows: {telling: {plan: [init, {run: 'echo "token=$GIT_MODULE_TOKEN"; printf %%s "$GIT_MODULE_TOKEN" > %s'}, plan]}}
guards: [{repos: ['*/acme/*'], workflow: telling}]
`, kept))
	t.sluice.start()
	p.push(calling("git::ssh://git@" + address.Hostname() + "/acme/modules.git"))
	live := p.awaitPlan("from afar")
	token, err := os.ReadFile(kept)
	must(t.T, err)
	wantText(t.T, string(token), "ghs_")
	wantText(t.T, p.log(), "token=***")
	wantNoText(t.T, live+p.log(), string(token))
	must(t.T, filepath.WalkDir(t.sluice.dataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		if bytes.Contains(text, token) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
}
