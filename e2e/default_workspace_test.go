package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
)

func TestWorkspacesThatNoStackClaimsKeepTheDefaultFromBeingApplied(t *testing.T) {
	onOneForge(t, func(t *team) {
		const key = "app.tfstate"
		s3 := testtools.StartS3(t)
		t.sluice.environ = append(t.sluice.environ, s3.Environ()...)
		byHand := t.TempDir()
		must(t.T, os.WriteFile(filepath.Join(byHand, "main.tf"), []byte(s3.Backend(key)), 0o600))
		for _, args := range [][]string{{"init"}, {"workspace", "new", "acme"}, {"workspace", "new", "globex"}} {
			terraform := exec.CommandContext(t.Context(), testtools.Program(t, "terraform"), args...)
			terraform.Dir, terraform.Env = byHand, t.sluice.environ
			if said, err := terraform.CombinedOutput(); err != nil {
				t.Fatalf("terraform %v: %v\n%s", args, err, said)
			}
		}
		t.begin(files{
			"sluice.yaml": unguarded, "app/acme.tfvars": `name = "of-acme"`, "app/globex.tfvars": `name = "of-globex"`,
			"app/main.tf": s3.Backend(key) + `variable "name" { default = "nobody's" }`,
		})

		p := t.open(files{"app/more.tf": `resource "terraform_data" "a" { input = var.name }`})
		const entry = `- {dir: "app", workspaces: ["acme", "globex"], var_files: ["{workspace}.tfvars"]}`
		p.awaitComment("the default workspace is empty", entry)
		p.await("sluice/plan to fail", func(s seen) bool { return s.Statuses["sluice/plan"].State == vcs.Failure })
		p.say(author, "apply", "`app`")
		if s := p.see(); s.Statuses["sluice/apply"].State == vcs.Success {
			t.Fatalf("the page has %s", s)
		}

		p.push(files{"sluice.yaml": unguarded + "\nstacks:\n  " + entry + "\n"})
		p.awaitComment(row("app:acme", "planned"), row("app:globex", "planned"), "of-acme", "of-globex")
		if state := s3.Object(t, key); state != nil {
			t.Fatalf("the default workspace has a state: %s", state)
		}
	})
}
