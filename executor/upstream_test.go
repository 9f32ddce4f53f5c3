package executor_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func inNet(s *runspec.Spec) { s.Stack.Name, s.Stack.Dir = "net", "net" }

func TestUpstreamLocalStateIsReadable(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{
		"net/main.tf": localBackend(`path = "../states/net"`) + `output "id" { value = "net-${terraform.workspace}" }`,
		"app/main.tf": `
data "terraform_remote_state" "now" {
  backend = "local"
  config  = { path = "../states/net" }
}
resource "terraform_data" "a" {
  input = data.terraform_remote_state.now.outputs.id
  provisioner "local-exec" { command = "echo spoiled >../states/net" }
}
data "terraform_remote_state" "later" {
  backend    = "local"
  workspace  = "blue"
  config     = { workspace_dir = "../net/terraform.tfstate.d" }
  depends_on = [terraform_data.a]
}
output "later" { value = data.terraform_remote_state.later.outputs.id }`,
	})
	plain, blue := f.planned(inNet), f.planned(inNet, inWorkspace("blue"))
	f.succeed(plain)
	plan := f.spec(func(s *runspec.Spec) { s.Upstream = []stack.Definition{plain.Stack, blue.Stack} })
	contains(t, f.succeed(plan).Plan.Diff, `"net-default"`)

	f.succeed(blue)
	f.succeed(f.applyOf(plan))
	contains(t, read(t, f.data(keptState("default"))), `"net-blue"`)
	contains(t, read(t, f.data(strings.Replace(keptState("default"), "app", "net", 1))), `"net-default"`)
}

func TestOnlyOutputsThatChangeAreCounted(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		sensitive := func(name, value string) string {
			return "output \"" + name + "\" {\nsensitive = true\nvalue = " + value + "\n}\n"
		}
		constant := oneResource + sensitive("same", `"s"`) + `
output "none" { value = null }
output "id" { value = terraform_data.a.id }
`
		f := newFixture(t, files{"app/main.tf": constant + sensitive("changed", "1") + `output "deleted" { value = 1 }`})
		f.engine = engine
		first := f.spec()
		equal(t, "the new outputs", f.succeed(first).Plan.Counts.Outputs, 4)
		f.succeed(f.applyOf(first))

		f.commit(files{"app/main.tf": constant + sensitive("changed", "2")})
		replacing := f.spec(func(s *runspec.Spec) { s.Flags.Replace = []string{"terraform_data.a"} })
		equal(t, "the changed, deleted and unknown outputs", f.succeed(replacing).Plan.Counts.Outputs, 3)
		destroying := f.spec(func(s *runspec.Spec) { s.Flags.Destroy = true })
		equal(t, "the destroyed outputs", f.succeed(destroying).Plan.Counts.Outputs, 4)
	})
}
