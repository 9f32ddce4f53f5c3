package executor_test

import (
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func TestTerraformDoesNotTakeOverAStateOfOpenTofus(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	f := newFixture(t, files{
		"root.hcl": server.remoteState(), "app/terragrunt.hcl": includeRoot, "app/main.tf": `resource "null_resource" "a" {}`,
	})
	f.engine = stack.Tofu
	plan := f.spec(asUnit)
	f.succeed(plan)
	f.succeed(f.applyOf(plan))

	f.engine = stack.Terraform
	f.expect(f.spec(asUnit), runspec.Failed, "OpenTofu wrote this stack's state")

	f.commit(files{"app/backend.tf": "terraform {\n  backend \"http\" { address = \"" + server.URL + "/app\" }\n}\n"})
	f.expect(f.spec(), runspec.Failed, "OpenTofu wrote this stack's state")
}
