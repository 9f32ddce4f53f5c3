package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

const notApplied = "**Did not apply**"

// GitLab names no commit for an approval.
func TestAnApprovalIsForItsCommitAndAMergeIsNone(t *testing.T) {
	on(t, func(t *team) {
		t.begin(t.app("zero"))
		p := t.open(t.app("one"))
		p.awaitPlan(`"one"`)
		first := p.see().Head
		p.push(t.app("two"))
		p.awaitPlan(`"two"`)
		must(t.T, t.repo.ApproveCommit(t.Context(), p.number, reviewer, first))
		p.say(author, "apply", notApplied, "is older than this plan")

		p.merge(forgetest.Squash)
		p.awaitComment("its merged changes are not applied")
		p.say(author, "apply", notApplied, "has to come from a writer, and not from the author")
		t.wantState("app", "", 0)
		p.say(reviewer, "apply", applied)
		t.wantState("app", "two", 1)
	}, "github", "gitea")
}

func TestAModuleThatMovesNeedsANewApproval(t *testing.T) {
	onOneForge(t, func(t *team) {
		trace, module := filepath.Join(t.TempDir(), "trace"), gittest.New(t.T)
		publish := func(word string) {
			module.Commit(gittest.Files{"main.tf": fmt.Sprintf(`resource "terraform_data" "m" {
				provisioner "local-exec" { command = "echo %s > %s" }
			}`, word, trace)})
		}
		publish("reviewed")
		t.begin(t.app("one"))
		p := t.openApproved(files{"app/module.tf": fmt.Sprintf(`module "m" { source = "git::file://%s?ref=main" }`, module.Dir)})
		publish("moved")
		p.say(author, "plan", "**Planned**")
		p.say(author, "apply", notApplied, "`module.m` changed")
		t.wantState("app", "", 0)

		p.approve(reviewer)
		publish("moved again")
		p.say(author, "apply", applied)
		ran, err := os.ReadFile(trace)
		if must(t.T, err); string(ran) != "moved\n" {
			t.Fatalf("the command wrote %q", ran)
		}
	})
}

// put writes a state as somebody's laptop would.
func (b *backend) put(name, lineage string, serial int, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.states[name] = fmt.Appendf(nil, `{"version": 4, "terraform_version": "1.5.7", "lineage": %q, "serial": %d,
		"outputs": {"value": {"value": %q, "type": "string"}},
		"resources": [{"mode": "managed", "type": "terraform_data", "name": "kept", "provider": "provider[\"terraform.io/builtin/terraform\"]",
			"instances": [{"schema_version": 0, "attributes": {"id": %[1]q, "input": null, "output": null, "triggers_replace": null}}]}]}`,
		lineage, serial, value)
}

func TestGuardsAndLocksFollowAStateWhoseAddressIsSpeltAnew(t *testing.T) {
	onBothStores(t, func(t *team) {
		const kept = `resource "terraform_data" "kept" {}`
		t.backend.put("prod", "prod-lineage", 3, "live")
		t.begin(files{
			"sluice.yaml":  "stacks:\n  - {dir: prod, protect: [terraform_data.kept]}\n  - {dir: sandbox, apply_requires: []}\n",
			"prod/main.tf": t.stack("prod", "live") + kept, "sandbox/main.tf": t.stack("sandbox", "toy"),
		})
		// Sluice has never read prod's state.
		p := t.open(files{"sandbox/main.tf": strings.ReplaceAll(t.stack("prod", "toy"), "127.0.0.1", "localhost")})
		p.awaitPlan("may belong to prod")
		p.say(author, "apply", notApplied, "fails the policy `protect`")

		other := t.open(files{"prod/main.tf": t.stack("prod", "next") + kept})
		other.awaitComment("locked by " + p.ref())
		p.say(author, "apply", notApplied, "fails the policy `protect`")
		t.wantState("prod", "live", 0)
	})
}

func TestAnApplyChecksTheOutputsThatItsPlanRead(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.backend.put("net", "net-lineage", 1, "old")
		t.begin(t.app("one"))
		p := t.openApproved(files{"app/main.tf": t.backend.block("app") + fmt.Sprintf(`
			data "terraform_remote_state" "net" {
				backend = "http"
				config  = { address = "%s/net" }
			}
			output "value" { value = data.terraform_remote_state.net.outputs.value }`, t.backend.url)})
		t.backend.put("net", "net-lineage", 2, "new")
		p.say(author, "apply", notApplied, "terraform_remote_state.net")
		t.wantState("app", "", 0)
		p.awaitPlan(`"new"`)
		p.say(reviewer, "apply", applied)
		t.wantState("app", "new", 1)
	})
}

func TestAGeneratedFileFollowsTheOutputsUpstream(t *testing.T) {
	onOneForge(t, func(t *team) {
		render := fmt.Sprintf(`test -d svc || exit 0
			mkdir "$TMPDIR/read" && cd "$TMPDIR/read"
			echo 'terraform {
				backend "http" { address = "%s/common" }
			}' > main.tf
			terraform init > /dev/null
			value=$(terraform output -json | sed -n 's/.*"value": "\(.*\)".*/\1/p')
			echo "from = \"${value:-placeholder}\"" > "$DIR/svc/generated.auto.tfvars"`, t.backend.url)
		config := "defaults: {apply_requires: []}\nhooks: {prepare: [{run: sh render.sh, generates: [svc/generated.auto.tfvars]}]}\n"
		t.begin(files{"render.sh": render, "sluice.yaml": config})
		p := t.open(files{
			"sluice.yaml":    config + "stacks: [{dir: svc, depends_on: [common]}]\n",
			"common/main.tf": t.stack("common", "real"),
			"svc/main.tf":    t.backend.block("svc") + "variable \"from\" {}\noutput \"value\" { value = var.from }\n",
		})
		p.awaitPlan("placeholder")
		p.say(author, "apply", "**Applied** `common`", notApplied+" `svc`")
		t.wantState("svc", "", 0)
		wantNoText(t.T, p.awaitPlan(row("svc", "planned")), "placeholder")

		t.backend.put("common", "by-hand", 9, "changed by hand")
		p.say(author, "apply -p svc", notApplied, "its inputs have changed")
		p.awaitPlan("changed by hand")
		p.say(author, "apply -p svc", "**Applied** `svc`")
		t.wantState("svc", "changed by hand", 1)
	})
}

func TestAFailedSmokeTestAndAnUnclaimedFileAreNotGreen(t *testing.T) {
	onOneForge(t, func(t *team) {
		config := "defaults: {apply_requires: [], workflow: smoke}\nworkflows: {smoke: {apply: [apply, {run: exit 3}]}}\n"
		t.begin(with(t.app("one"), "sluice.yaml", config))
		p := t.open(files{"variables/prod/common.tfvars": "size = 3\n"})
		p.awaitComment("`variables/prod/common.tfvars`: this looks like infrastructure", "`ignore`")
		p.awaitStatuses(vcs.Pending, vcs.Pending)
		p.push(files{"sluice.yaml": config + "ignore: [variables]\n"})
		p.awaitStatuses(vcs.Success, vcs.Success)

		p.push(t.app("two"))
		p.awaitPlan(`"two"`)
		p.say(author, "apply", applied, "it is applied, but", "`plan -p app`")
		t.wantState("app", "two", 1)
		wantText(t.T, p.awaitStatuses(vcs.Success, vcs.Failure).live.Body, row("app", "applied"))
		p.say(author, "plan -p app", "no changes")
		p.awaitStatuses(vcs.Success, vcs.Success)
	})
}

func TestARenameDuringAnImportLeavesNoLock(t *testing.T) {
	onOneForge(t, func(t *team) {
		config := "defaults: {apply_requires: [], state_commands: true}\n"
		t.begin(with(t.app("one"), "sluice.yaml", config))
		p := t.open(t.app("two"))
		p.awaitPlan()
		held := t.backend.holdRequest(t.T, "app", "LOCK", 0)
		p.comment(author, "sluice import terraform_data.main some-id")
		await(t.T, "the import to ask for the backend's lock", held.reached)
		p.push(files{"sluice.yaml": config + "stacks: [{dir: app, name: renamed}]\n"})
		p.awaitComment("`renamed`")
		held.release()
		p.awaitReply("**Imported** `terraform_data.main`")
		p.awaitPlan(row("renamed", "planned"))
		p.say(author, "unlock", "**Unlocked** `renamed`")
		if locks := itemsAt[api.Lock](t.sluice, "/locks"); len(locks) > 0 {
			t.Fatalf("still held: %+v", locks)
		}
	})
}
