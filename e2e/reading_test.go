package e2e

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
)

func TestWhatTheEnvironmentAndARemoteModuleReadIsPlanned(t *testing.T) {
	onOneForge(t, func(t *team) {
		const reads = "resource \"terraform_data\" \"main\" {\n  input = file(%s)\n}\n"
		library := gittest.New(t.T)
		library.Commit(gittest.Files{"main.tf": fmt.Sprintf(reads, `"${path.root}/docs/prod.md"`)})
		t.sluice.environ = append(t.sluice.environ, "TF_VAR_p=../config/prod.json")
		t.begin(files{
			"byenv/main.tf":   t.backend.block("byenv") + `variable "p" { default = "../config/dev.json" }` + "\n" + fmt.Sprintf(reads, "var.p"),
			"config/dev.json": "dev", "config/prod.json": "old",
			"remote/main.tf":      t.backend.block("remote") + fmt.Sprintf("module \"m\" { source = %q }\n", "git::file://"+library.Dir),
			"remote/docs/prod.md": "old",
		})
		p := t.open(files{"config/prod.json": "new-config", "remote/docs/prod.md": "new-page"})
		p.awaitPlan(row("byenv", "planned"), "new-config", row("remote", "planned"), "new-page")
	})
}
