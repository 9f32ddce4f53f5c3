package e2e

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

// A new team's first hours, with their slips: each has to get an answer that leads on.
func TestAFirstAfternoon(t *testing.T) {
	on(t, func(t *team) {
		const config = "defaults: {local_state: true}\n"
		t.begin(files{"atlantis.yaml": "version: 3\n"})

		first := t.open(files{"network/main.tf": resource("one")})
		first.awaitPlan("set `local_state: true` in `sluice.yaml`", "`sluice migrate --write`")
		first.push(files{"sluice.yaml": config})
		wantNoText(t.T, first.awaitComment("merge them first in a pull request of their own"), "sluice migrate")
		guards := t.open(files{"sluice.yaml": config})
		guards.awaitStatuses(vcs.Success, vcs.Success)
		guards.merge(forgetest.MergeCommit)
		first.say(author, "aply", "comment `sluice apply`")
		first.say(author, "apply -p netwok", "Did you mean `network`?")
		first.approve(reviewer)
		first.say(reviewer, "apply", "**Applied** `network`")
		first.awaitStatuses(vcs.Success, vcs.Success)
		first.merge(forgetest.MergeCommit)

		tenants := t.open(files{
			"sluice.yaml": config + "stacks: [{dir: customer, tenants: '*.tfvars', depends_on: [db]}]",
			"db/main.tf": `
data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}
variable "jobs_enabled" { default = false }
resource "terraform_data" "migrate" { count = var.jobs_enabled ? 1 : 0 }
` + resource("db-${data.terraform_remote_state.network.outputs.value}"),
			"customer/main.tf":       "variable \"name\" {}\n" + resource("${var.name}"),
			"customer/acme.tfvars":   `name = "acme"`,
			"customer/globex.tfvars": "name = \"globex\n",
		})
		tenants.awaitComment(row("db", "planned"), "globex.tfvars:1", "is a closing quote missing?")
		tenants.say(author, "apply -p customer:globex", "its plan failed")
		tenants.push(files{"customer/globex.tfvars": `name = "globex"`})
		tenants.awaitComment(`"globex"`, "`customer:acme` and `customer:globex`: each waits for `db`")
		tenants.awaitPlan()
		tenants.say(author, "plan -p db --jobs", "**Planned** `db`")
		tenants.awaitComment("`terraform_data.migrate[0]` **will run**")
		tenants.approve(reviewer)
		tenants.say(reviewer, "apply", "**Applied** `db`: 1 job ran", "**Applied** `customer:acme` and `customer:globex`")
		tenants.awaitComment("is on record as done")
		tenants.awaitStatuses(vcs.Success, vcs.Success)
		tenants.merge(forgetest.MergeCommit)

		holder := t.open(files{"network/main.tf": resource("two")})
		holder.awaitPlan(row("db", "waiting"), "`db`: depends on a stack whose outputs change")
		second := t.openApproved(files{"network/more.tf": `resource "terraform_data" "more" {}`})
		second.say(reviewer, "apply", "it is locked by "+holder.ref())
		holder.close()
		second.awaitComment(row("network", "planned"))
		second.say(reviewer, "apply", "**Applied** `network`")
		second.awaitStatuses(vcs.Success, vcs.Success)
	}, "gitea")
}
