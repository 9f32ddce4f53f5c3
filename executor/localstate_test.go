package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

const committedState = `{"version": 4, "terraform_version": "1.4.0", "serial": 3, "lineage": "committed", "outputs": {}, "resources": [{
  "mode": "managed", "type": "terraform_data", "name": "a", "provider": "provider[\"terraform.io/builtin/terraform\"]",
  "instances": [{"schema_version": 0, "attributes": {"id": "x", "input": null, "output": null, "triggers_replace": null}}]
}]}`

func keptState(workspace string) string {
	return filepath.Join("states", "forge.test%2Facme%2Finfra", "app", workspace, "terraform.tfstate")
}

func localBackend(settings string) string {
	return "terraform {\nbackend \"local\" {\n" + settings + "\n}\n}\n"
}

func TestLocalStateIsKept(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	for name, test := range map[string]struct {
		engine                        stack.Engine
		backend, workspace, committed string
	}{
		"no backend":            {stack.Terraform, "", "default", "app/terraform.tfstate"},
		"a workspace":           {stack.Tofu, "", "blue", "app/terraform.tfstate.d/blue/terraform.tfstate"},
		"a path":                {stack.Tofu, localBackend(`path = "../states/app"`), "default", "states/app"},
		"a path outside":        {stack.Terraform, localBackend(fmt.Sprintf("path = %q", outside+"/state")), "default", ""},
		"a workspace outside":   {stack.Tofu, localBackend(fmt.Sprintf("workspace_dir = %q", outside)), "blue", ""},
		"a workspace of others": {stack.Terraform, localBackend(`workspace_dir = "all"`), "blue", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			content := files{
				"app/main.tf":                   test.backend + oneResource + `resource "terraform_data" "b" {}`,
				"app/all/red/terraform.tfstate": committedState,
			}
			before := 0
			if test.committed != "" {
				content[test.committed], before = committedState, 1
			}
			f := newFixture(t, content)
			f.engine = test.engine
			plan := f.spec(inWorkspace(test.workspace), claiming("red"))
			result := f.succeed(plan)
			equal(t, "LocalState", result.LocalState, true)
			equal(t, "the state", result.State, stack.Identify(repo, plan.Stack, stack.Backend{}))
			equal(t, "Resources", result.Resources, before)
			equal(t, "a plan keeps state", exists(f.data("states")), false)

			f.succeed(f.applyOf(plan))
			must(t, f.Discard(t.Context(), plan.ID))
			kept := read(t, f.data(keptState(test.workspace)))
			again := f.succeed(f.spec(inWorkspace(test.workspace)))
			if again.Plan.Changes || again.Resources != 2 {
				t.Errorf("the next plan gave %+v on %d resources", again.Plan, again.Resources)
			}
			equal(t, "the state after a plan", read(t, f.data(keptState(test.workspace))), kept)
			if written, _ := os.ReadDir(outside); len(written) > 0 {
				t.Errorf("%v was written outside", written)
			}
		})
	}
}

func TestLocalStateGuards(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	f := newFixture(t, files{"app/main.tf": provisioned("false")})
	first, second := f.planned(), f.planned()
	f.expect(first, runspec.Failed)
	kept := f.data(keptState("default"))
	state := read(t, kept)
	contains(t, state, `"first"`)
	f.expect(second, runspec.Failed, "the state has changed since this plan")

	must(t, os.WriteFile(kept, []byte(state[:len(state)/2]), 0o600))
	f.expect(f.spec(), runspec.Failed, keptState("default"), "is damaged")
	must(t, os.WriteFile(kept, []byte(state), 0o600))

	f.commit(files{"app/backend.tf": server.httpBackend()})
	f.expect(f.spec(), runspec.Failed, "now has a remote backend", "push "+keptState("default"))
	server.with(func() { server.states["/app"] = state })
	must(t, os.Remove(kept))
	equal(t, "Resources after the remedy", f.succeed(f.spec()).Resources, 2)
}

func TestLocalStateThatIsCutShortIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	// This is what a full disk does to a file that is rewritten in place.
	f := newFixture(t, files{"app/main.tf": provisioned("true"), "app/terraform.tfstate": committedState},
		withWrapper(t, `for word; do case $word in -state=*) : >"${word#-state=}"; exit 1;; esac; done`))
	f.expect(f.planned(), runspec.Interrupted, "the local state was not saved whole")
	f.expect(f.spec(), runspec.Failed, "is damaged", "terraform.tfstate.previous")
	equal(t, "the previous state", read(t, f.data(keptState("default")+".previous")), committedState)
}

func TestLocalStateBringsItsOwnProviders(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": `resource "null_resource" "a" {}`})
	f.succeed(f.planned())
	f.commit(files{"app/main.tf": "locals {}"})
	equal(t, "the counts", f.succeed(f.spec()).Plan.Counts, stack.Counts{Destroy: 1})
}
