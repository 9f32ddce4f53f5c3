package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestNoSecretShowsAnywhere(t *testing.T) {
	on(t, func(t *team) {
		home := t.TempDir()
		must(t.T, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
		must(t.T, os.WriteFile(filepath.Join(home, ".aws", "credentials"), []byte("[default]\naws_secret_access_key = hush/at+home\n"), 0o600))
		t.sluice.environ = append(t.sluice.environ, "HOME="+home)
		t.sluice.configure("guards: [{repos: ['*/acme/*'], apply_requires: []}]")
		t.begin(files{"README.md": "empty"})
		app := func(host string, pin int, more string) string {
			return t.backend.block("app") + fmt.Sprintf(`
data "terraform_remote_state" "db" {
  backend = "http"
  config  = { address = "%s/db" }
}
resource "random_password" "p" {
  length  = 20
  special = false
}
resource "terraform_data" "upstream" { input = data.terraform_remote_state.db.outputs.password }
resource "terraform_data" "login" { input = { host = %q, password = random_password.p.result } }
resource "terraform_data" "pin" { input = sensitive(%d) }
resource "terraform_data" "home" { input = file("~/.aws/credentials") }
`, t.backend.url, host, pin) + more
		}
		p := t.open(files{
			"db/main.tf":  t.backend.block("db") + "output \"password\" {\n  value = strrev(\"maertspu-hsuh\")\n  sensitive = true\n}\n",
			"app/main.tf": app("a", 91827364, ""),
		})
		var shown strings.Builder
		p.awaitPlan(row("db", "planned"))
		p.say(author, "apply", "**Applied** `db`", "**Planned** `app`")
		shown.WriteString(p.awaitPlan(`input  = "***"`, "aws_secret_access_key = ***"))
		p.say(author, "apply", applied)

		p.push(files{"app/main.tf": app("b", 56473829, `
resource "terraform_data" "use" {
  provisioner "local-exec" { command = "false --password ${random_password.p.result}" }
}`)})
		shown.WriteString(p.awaitPlan(`password = "***"`, "output = *** ->"))
		p.comment(author, "apply")
		shown.WriteString(p.awaitComment("--password ***"))

		p.push(files{"app/modules.tf": strings.NewReplacer("HOST", strings.TrimPrefix(t.backend.url, "http://"), "OWN", t.world.Account().Token).Replace(`
module "a" { source = "git::http://bot:OWN@HOST/a.git" }
module "b" { source = "git::http://hush-user@HOST/b.git" }
module "c" { source = "http://HOST/c.zip?private_token=hush-query" }
`)})
		p.awaitComment("private_token=***")
		shown.WriteString(p.see().String() + t.sluice.log.String())

		runs, err := filepath.Glob(filepath.Join(t.sluice.dataDir, "runs", "*"))
		must(t.T, err)
		for _, dir := range runs {
			link := t.sluice.url + "/runs/" + filepath.Base(dir)
			shown.WriteString(t.sluice.page(link) + t.sluice.page(link+"/log") + t.sluice.page(t.sluice.url+"/api/v1/runs/"+filepath.Base(dir)))
			for _, name := range []string{"log", "result.json", "changes", "progress"} {
				text, _ := os.ReadFile(filepath.Join(dir, name)) // No run has them all.
				shown.Write(text)
			}
		}
		archive := filepath.Join(t.TempDir(), "sluice.tar.gz")
		t.sluice.operate(0, "backup", archive)
		packed, err := os.ReadFile(archive)
		must(t.T, err)
		unpacked, err := gzip.NewReader(bytes.NewReader(packed))
		must(t.T, err)
		_, err = io.Copy(&shown, unpacked)
		must(t.T, err)
		database, err := os.ReadFile(filepath.Join(t.sluice.dataDir, "sluice.db"))
		must(t.T, err)
		shown.Write(database)

		state, _ := t.backend.app()
		password := regexp.MustCompile(`"result": ?"(\w{20})"`).FindSubmatch(state)[1]
		all := shown.String()
		for _, secret := range []string{"hush", string(password), "91827364", "56473829", t.world.Account().Token} {
			if at := strings.Index(all, secret); at >= 0 {
				t.Errorf("%q shows in %q", secret, all[max(0, at-300):min(len(all), at+100)])
			}
		}
	}, "gitea")
}
