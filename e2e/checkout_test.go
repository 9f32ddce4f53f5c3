package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
)

const zipsInLFS = "*.zip filter=lfs diff=lfs merge=lfs -text\n"

// library makes a private repository beside the team's, and returns it with its URL from there and its commit.
func (t *team) library(name string, content files) (repo forgetest.Repo, url, commit string) {
	t.Helper()
	name += "-" + t.options.Name
	repo, err := t.world.NewRepo(t.Context(), forgetest.RepoOptions{Name: name, Files: files{"README.md": name}})
	must(t.T, err)
	commit, err = repo.Push(t.Context(), "main", content)
	must(t.T, err)
	return repo, "../" + name + ".git", commit
}

func gitmodules(path, url string) string {
	return fmt.Sprintf("[submodule %q]\n\tpath = %[1]s\n\turl = %s\n", path, url)
}

func (t *team) computing(name, expression string) string {
	return t.backend.block(name) + fmt.Sprintf(`
resource "terraform_data" "main" {
  input = %s
}

output "value" {
  value = terraform_data.main.input
}
`, expression)
}

func TestARunHasSubmodulesAndLFSFiles(t *testing.T) {
	on(t, func(t *team) {
		inner, _, innerCommit := t.library("inner", files{".gitattributes": zipsInLFS, "deep.zip": forgetest.Pointer("deep")})
		must(t.T, forgetest.PushObject(t.Context(), inner, "deep"))
		lib, libURL, libCommit := t.library("lib", files{
			"a.json": "{}", "b.json": "{}", "thing/main.tf": `output "deep" { value = file("${path.module}/../inner/deep.zip") }`,
			"demo/main.tf": t.stack("demo", "no stack of ours"),
			".gitmodules":  gitmodules("inner", "git@127.0.0.1:"+inner.ID().Path+".git"), "inner": forgetest.Submodule(innerCommit),
		})
		app := func(value string) files {
			return files{"app/main.tf": t.computing("app", `"`+value+` ${filesha256("code.zip")} ${module.thing.deep}"`) + `
module "thing" { source = "../vendor/lib/thing" }

resource "terraform_data" "each" {
  for_each = fileset("../vendor/lib", "*.json")
}
`}
		}
		t.begin(files{
			".gitmodules": gitmodules("vendor/lib", libURL), "vendor/lib": forgetest.Submodule(libCommit),
			".gitattributes": zipsInLFS, "app/code.zip": forgetest.Pointer("PK\x00code"), "other/main.tf": t.stack("other", "one"),
		})
		must(t.T, forgetest.PushObject(t.Context(), t.repo, "PK\x00code"))

		p := t.openApproved(app("one"))
		p.awaitPlan(`each["a.json"]`, `each["b.json"]`)
		p.comment(author, "sluice apply")
		p.awaitStatuses(vcs.Success, vcs.Success)
		t.wantState("app", fmt.Sprintf("one %x deep", sha256.Sum256([]byte("PK\x00code"))), 1)

		// A restored backup has no mirrors.
		t.sluice.stop(syscall.SIGTERM)
		must(t.T, os.RemoveAll(filepath.Join(t.sluice.dataDir, "mirrors")))
		t.sluice.start()
		p.push(app("two"))
		wantText(t.T, p.awaitPlan(`"two `), "0 to destroy")
		p.close()

		moved, err := lib.Push(t.Context(), "main", files{"c.json": "{}", "unread.tfvars": "a = 1"})
		must(t.T, err)
		t.pushTo("main", app("one"))
		wantNoText(t.T, t.open(files{"vendor/lib": forgetest.Submodule(moved)}).awaitPlan(`each["c.json"]`), "`other`", "demo", "unread.tfvars")
	}, "gitea", shared)
}

func TestWhatCannotBeFetchedFailsTheStacksThatReadIt(t *testing.T) {
	on(t, func(t *team) {
		_, forbiddenURL, forbiddenCommit := t.library("forbidden", files{"secret.txt": "off the list"})
		moved, movedURL, movedCommit := t.library("moved", files{"secret.txt": "off the list"})
		must(t.T, forgetest.RenameOnGitea(t.Context(), moved, "forbidden-"+path.Base(moved.ID().Path)))
		t.begin(files{"README.md": ""})
		p := t.open(files{
			".gitmodules": gitmodules("forbidden", forbiddenURL) + gitmodules("moved", movedURL),
			"forbidden":   forgetest.Submodule(forbiddenCommit), "moved": forgetest.Submodule(movedCommit),
			".gitattributes": zipsInLFS, "late/code.zip": forgetest.Pointer("pushed late"),
			"a/main.tf":    t.computing("a", `file("../forbidden/secret.txt")`),
			"b/main.tf":    t.computing("b", `fileset("../moved", "*")`),
			"late/main.tf": t.computing("late", `file("code.zip")`),
			"fine/main.tf": t.stack("fine", "reads none of them"),
		})
		live := p.awaitComment("reads none of them", "the submodule forbidden cannot be fetched", "is not on this server's --repo-allowlist",
			"the submodule moved cannot be fetched", "it has moved off", "the LFS file late/code.zip cannot be fetched")
		wantNoText(t.T, live, "off the list")
		p.awaitStatuses(vcs.Failure, vcs.Pending)

		must(t.T, forgetest.PushObject(t.Context(), t.repo, "pushed late"))
		p.comment(author, "sluice plan")
		p.awaitComment("pushed late")
	}, "gitea")
}

func TestHooksUnitsDriftChecksAndRemovedStacksHaveSubmodules(t *testing.T) {
	onOneForge(t, func(t *team) {
		_, url, commit := t.library("lib", files{"one": "", "two": "", "m/main.tf": t.stack("unit", "from the submodule"), "render.sh": `echo "rendered = \"$(git -C lib rev-parse HEAD)\"" > app/terraform.tfvars`})
		t.sluice.environ = append(t.sluice.environ, testtools.Environ(t.T, "terraform", "terragrunt")...)
		t.sluice.configure("drift: {schedule: '@every 1s'}\n")
		t.begin(files{
			".gitmodules": gitmodules("lib", url), "lib": forgetest.Submodule(commit),
			"sluice.yaml": "hooks: {prepare: [{run: sh lib/render.sh, generates: [app/terraform.tfvars]}]}",
			"app/main.tf": t.computing("app", "var.rendered") + `
variable "rendered" {}

resource "terraform_data" "each" {
  for_each = fileset("../lib", "{one,two}")
}
`})
		// The server hears of a repository by its first pull request.
		t.open(files{"README.md": ""})
		wantText(t.T, t.awaitOnlyIssue(true).Body, "3 to add")
		t.sluice.stop(syscall.SIGTERM)
		t.sluice.configure("")
		t.sluice.start()

		p := t.openApproved(files{"app/more.tf": "# A remark.\n", "unit/terragrunt.hcl": `terraform { source = "../lib//m" }`})
		p.awaitPlan(commit, "from the submodule")
		p.comment(author, "sluice apply")
		p.awaitStatuses(vcs.Success, vcs.Success)
		p.merge(forgetest.MergeCommit)

		p = t.open(files{"unit": forgetest.Deleted})
		p.awaitComment(row("unit", "removed"), "1 resource would be orphaned")
	})
}
