package main

import (
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/testing/forgetest"
)

func TestStacksSeeACheckoutsSubmodulesAndLFSFiles(t *testing.T) {
	lib := gittest.New(t)
	lib.Commit(gittest.Files{"thing/main.tf": `output "o" { value = file("${path.root}/../data/shared.txt") }`, "demo/main.tf": `terraform {
  backend "local" {}
}`})
	const vars = `name = "../data/named.txt"`
	c := gittest.New(t)
	c.Git("-c", "protocol.file.allow=always", "submodule", "add", lib.Dir, "vendor/lib")
	c.Commit(gittest.Files{
		"app/main.tf": `module "m" { source = "../vendor/lib/thing" }`, "data/shared.txt": "1", "data/named.txt": "1",
		"web/main.tf":    "variable \"name\" {}\noutput \"o\" { value = file(var.name) }",
		".gitattributes": "*.tfvars filter=lfs -text", "web/terraform.tfvars": forgetest.Pointer(vars),
	})
	plan := startPlan(t, c.Dir, "web")
	plan.expect(1, "the LFS file web/terraform.tfvars cannot be fetched", "git lfs pull")

	gittest.Write(t, c.Dir, gittest.Files{"web/terraform.tfvars": vars})
	expectStacks(t, "No stack is affected.\n", c.Dir, "--changed-since", "HEAD")
	gittest.Write(t, c.Dir, gittest.Files{"data/shared.txt": "2", "data/named.txt": "2"})
	expectStacks(t, `
NAME  DIR  WORKSPACE  ENGINE     BECAUSE
app   app  default    terraform  data/shared.txt
web   web  default    terraform  data/named.txt
`, c.Dir, "--changed-since", "HEAD")

	c.Git("checkout", "data")
	gittest.Write(t, filepath.Join(c.Dir, "vendor/lib"), gittest.Files{"thing/uncommitted.tf": ""})
	expectStacks(t, `
NAME  DIR  WORKSPACE  ENGINE     BECAUSE
app   app  default    terraform  vendor/lib/thing/uncommitted.tf
`, c.Dir, "--changed-since", "HEAD")

	c.Git("submodule", "deinit", "--force", "vendor/lib")
	expectStacks(t, `
NAME  DIR  WORKSPACE  ENGINE
app   app  default    terraform
web   web  default    terraform
stderr: error: app: the submodule vendor/lib cannot be fetched: this checkout does not have it; run git submodule update --init --recursive
failed: 1 of 2 stacks cannot be planned
`, c.Dir)
}
