package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestThirtyOfThirtyObjectsSurviveAKillOfEverything(t *testing.T) {
	onOneForge(t, func(t *team) {
		const key, count = "app.tfstate", 30
		s3 := testtools.StartS3(t)
		t.sluice.environ = append(t.sluice.environ, s3.Environ()...)
		t.begin(files{"sluice.yaml": unguarded})
		made, gate := cloud{t: t.T, dir: t.TempDir()}, t.newGate()
		p := t.open(files{"app/backend.tf": s3.Backend(key), "app/main.tf": fmt.Sprintf(`
resource "local_file" "object" {
  count    = %d
  filename = "%s/local_file.object[${count.index}]"
  content  = ""
}

resource "terraform_data" "gate" {
  depends_on = [local_file.object]
  provisioner "local-exec" {
    command = "test -e %[3]s.passed || exec cat %[3]s"
  }
}
`, count, made.dir, gate.path)})
		inState := func() (found int) {
			objects := objectsIn(t.T, s3.Object(t, key))
			for _, w := range made.witnesses() {
				if o, ok := made.find(objects, w.address, w.path); ok && !o.tainted {
					found++
				}
			}
			return found
		}
		p.awaitPlan(row("app", "planned"))
		p.comment(author, "apply")
		gate.awaitApply()

		killed := t.sluice.family()
		killed.killAll()
		if files, known := len(made.witnesses()), inState(); files != count || known != 0 {
			t.Fatalf("the kill has left %d objects and %d in the state, want %d and 0", files, known, count)
		}
		wantText(t.T, t.planByHand(s3.Backend(key)), "Error acquiring the state lock", "PreconditionFailed", "OperationTypeApply")

		t.sluice.start()
		p.awaitReply("**Was interrupted while applying**")
		p.say(author, "recover", "**Recovered**", "released the backend's lock")
		if known := inState(); known != count {
			t.Fatalf("the state has %d of %d objects", known, count)
		}
		if lock := s3.Object(t, key+".tflock"); lock != nil {
			t.Fatalf("the lock file is left: %s", lock)
		}
		wantNoText(t.T, p.awaitPlan("terraform_data.gate"), "local_file.object")

		must(t.T, os.WriteFile(gate.path+".passed", nil, 0o600))
		p.say(author, "apply", applied)
		if known := inState(); known != count {
			t.Fatalf("after the next apply the state has %d of %d objects", known, count)
		}
		killed.awaitNoStrays()
		t.sluice.wantNoJournal()
	})
}

// planByHand returns what Terraform says to someone who plans with that backend, without Sluice.
func (t *team) planByHand(backend string) string {
	dir := t.TempDir()
	must(t.T, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(backend), 0o600))
	var said []byte
	for _, verb := range []string{"init", "plan"} {
		terraform := exec.CommandContext(t.Context(), testtools.Program(t, "terraform"), verb, "-no-color", "-input=false")
		terraform.Dir, terraform.Env = dir, t.sluice.environ
		out, err := terraform.CombinedOutput()
		if said = append(said, out...); err != nil {
			break
		}
	}
	return string(said)
}
