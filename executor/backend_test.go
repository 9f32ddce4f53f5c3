package executor_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func TestWorkspaceIsCreatedOnceWhenAbsent(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		server := newStateServer(t)
		f := newFixture(t, files{
			"app/backend.hcl": "key = \"file\"\nworkspace_key_prefix = \"ws\"",
			"app/main.tf":     server.s3Backend() + `variable "v" {}` + "\n" + `resource "terraform_data" "a" { input = terraform.workspace }`,
		})
		f.engine = engine
		keyed := func(s *runspec.Spec) {
			withVar("v", "passed to every command")(s)
			s.Stack.BackendConfigFiles, s.Stack.BackendConfig = []string{"backend.hcl"}, []stack.Setting{{Name: "key", Value: "app"}}
		}
		equal(t, "Resources of an absent workspace", f.succeed(f.spec(keyed, inWorkspace("blue"), inspection)).Resources, 0)
		equal(t, "what an inspection stored", server.state("/bucket/ws/blue/app"), "")

		// Init behaves differently once the backend has more than one workspace.
		for _, name := range []string{"blue", "green"} {
			plan := f.spec(keyed, inWorkspace(name), claiming("blue", "green"))
			result := f.succeed(plan)
			contains(t, strings.Join(result.Warnings, "\n"), fmt.Sprintf("%q did not exist", name))
			equal(t, "the state", result.State, stack.StateID("s3 bucket/ws/"+name+"/app at "+server.host()))
			f.succeed(f.applyOf(plan))
			contains(t, server.state("/bucket/ws/"+name+"/app"), `"`+name+`"`)
		}
		again := f.succeed(f.spec(keyed, inWorkspace("blue")))
		if len(again.Warnings) > 0 || again.Plan.Changes {
			t.Errorf("an existing workspace gave %q and %+v", again.Warnings, again.Plan)
		}

		stale := f.planned(keyed, claiming("blue", "green"))
		f.restart(withEnv("AWS_ENDPOINT_URL_S3=" + newStateServer(t).URL))
		f.expect(stale, runspec.Failed, "leads to another state")
	})
}

func TestWorkspaceThatCannotBeSelectedShowsTheFirstError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": newStateServer(t).httpBackend() + oneResource})
	plan := f.spec(inWorkspace("blue"))
	contains(t, f.expect(plan, runspec.Failed, "terraform init failed").Error, "workspaces not supported")
	lacks(t, f.log(plan), "workspace new")
}

func TestOnlyLocalExecutionIsSupported(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does SSL_CERT_FILE make the engines trust the test server")
	}
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		host, trust := newCloudServer(t)
		code := func(block, organization, mode string) files {
			return files{"app/main.tf": fmt.Sprintf("terraform {\n%s {\nhostname = %q\ntoken = \"test-token\"\n%s\nworkspaces { name = %q }\n}\n}\n%s",
				block, host, organization, mode, oneResource)}
		}
		f := newFixture(t, nil, withEnv(trust, "TF_CLOUD_ORGANIZATION=acme"))
		f.engine = engine
		for block, organization := range map[string]string{"cloud": "", `backend "remote"`: `organization = "acme"`} {
			f.commit(code(block, organization, "local"))
			result := f.succeed(f.spec())
			equal(t, "the state", result.State, stack.StateID("remote "+host+"/acme/local"))
			equal(t, "the counts", result.Plan.Counts, stack.Counts{Add: 1})
			f.commit(code(block, organization, "remote"))
			f.expect(f.spec(), runspec.Failed, "remote execution")
		}
	})
}
