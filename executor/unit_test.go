package executor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func asUnit(s *runspec.Spec) { s.Stack.Terragrunt = true }

// remoteState gives each unit the state that is named after its directory.
func (s *stateServer) remoteState() string {
	return fmt.Sprintf(`remote_state {
  backend  = "http"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { address = "%s/${basename(get_terragrunt_dir())}" }
}
`, s.URL)
}

func hook(kind, command, script string) string {
	return fmt.Sprintf("%s_hook %q {\ncommands = [%[2]q]\nexecute = [\"sh\", \"-c\", %q]\nrun_on_error = true\n}\n", kind, command, script)
}

const (
	includeRoot = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n"
	echoModule  = "variable \"v\" {}\nresource \"terraform_data\" \"a\" { input = var.v }\n"
)

func TestUnitIsPlannedAndApplied(t *testing.T) {
	t.Parallel()
	server, shared := newStateServer(t), t.TempDir()
	f := newFixture(t, files{"first": ""}, withEnv("TG_DOWNLOAD_DIR="+shared, "TG_PROVIDER_CACHE=1", "TG_PROVIDER_CACHE_DIR="+shared,
		"TG_TF_PATH=false", "TG_NO_AUTO_INIT=true", "TF_WORKSPACE=other"))
	f.commit(files{
		"root.hcl":       server.remoteState(),
		"extra.tfvars":   `hidden = "from-a-var-file"`,
		"app/own.tfvars": `own = "own-file"`,
		"module/main.tf": `
variable "commits" {}
variable "own" {}
variable "phase" {}
variable "hidden" { sensitive = true }
resource "terraform_data" "a" { input = [var.commits, var.own, var.phase, nonsensitive(var.hidden), path.cwd] }
resource "null_resource" "b" {}
resource "terraform_data" "untargeted" {}`,
		"app/terragrunt.hcl": includeRoot + `
terraform {
  source = "${get_repo_root()}/module"
  extra_arguments "files" {
    commands           = get_terraform_commands_that_need_vars()
    required_var_files = ["${get_repo_root()}/extra.tfvars"]
  }
` + hook("after", "apply", "echo hook-$((6*7)); exit 1") + `}
inputs = {
  commits = replace(run_cmd("--terragrunt-quiet", "git", "log", "--format=%s"), "\n", "+")
  phase   = "during-${get_terraform_command()}"
}`,
	})
	f.engine = stack.Tofu
	targeted := func(s *runspec.Spec) {
		s.Stack.VarFiles, s.Flags.Targets = []string{"own.tfvars"}, []string{"terraform_data.a", "null_resource.b"}
	}
	plan := f.spec(asUnit, targeted)
	result := f.succeed(plan)
	equal(t, "the state", result.State, stack.StateID("http "+server.host()+"/app"))
	equal(t, "the counts", result.Plan.Counts, stack.Counts{Add: 2})
	equal(t, "the mocks", len(result.Plan.Mocked), 0)
	contains(t, result.Plan.Diff, "\n  + resource \"terraform_data\" \"a\" {\n", `"change+change"`, `"own-file"`)
	lacks(t, result.Plan.Diff+f.log(plan), "from-a-var-file", "terraform_version")
	equal(t, "the digest of an equal plan", f.succeed(f.spec(asUnit, targeted)).Plan.Digest, result.Plan.Digest)

	apply := f.applyOf(plan)
	equal(t, "FailedAfter", f.succeed(apply).FailedAfter, `Terragrunt's after_hook "apply" failed`)
	contains(t, f.log(apply), "hook-42")
	contains(t, server.state("/app"), "during-plan", "registry.opentofu.org")
	f.expect(f.applyOf(plan), runspec.Failed, "already used")
	equal(t, "Resources", f.succeed(f.spec(asUnit, inspection)).Resources, 2)
	if written, _ := os.ReadDir(shared); len(written) > 0 {
		t.Errorf("%v was written to a shared directory", written)
	}
}

func TestUnitWithMockOutputsIsNotApplied(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	dependency := func(name, settings string) string {
		return fmt.Sprintf("dependency %q {\nconfig_path = \"${get_repo_root()}/net\"\n%s\n}\n", name, settings)
	}
	const mocks, merged = `mock_outputs = { id = "mock", tags = { a = "mock" } }`, "\nmock_outputs_merge_strategy_with_state = "
	app := includeRoot + dependency("net", mocks+merged+`"shallow"`) + `inputs = { v = "${dependency.net.outputs.id} ${try(dependency.net.outputs.key, "")}" }` + "\n"
	f := newFixture(t, files{
		"root.hcl": server.remoteState(), "net/terragrunt.hcl": includeRoot, "app/terragrunt.hcl": app, "app/main.tf": echoModule,
		"net/main.tf": "output \"id\" { value = \"real\" }\noutput \"tags\" { value = {} }\noutput \"key\" {\nvalue = \"upstream-secret\"\nsensitive = true\n}",
	}, withEnv("TG_LOG_LEVEL=error"))
	mocked := func(plan runspec.Spec) string { return strings.Join(f.succeed(plan).Plan.Mocked, " ") }

	early := f.spec(asUnit)
	equal(t, "the mocks before the upstream's apply", mocked(early), "net")
	f.succeed(f.planned(asUnit, inNet))
	f.expect(f.applyOf(early), runspec.Failed, "mock outputs of net")

	plan := f.spec(asUnit)
	equal(t, "the mocks after it", mocked(plan), "")
	lacks(t, f.log(plan), "upstream-secret")
	f.succeed(f.applyOf(plan))
	contains(t, server.state("/app"), "real upstream-secret")

	const extra = `mock_outputs = { absent = "mock" }`
	f.commit(files{
		"common.hcl": dependency("read", extra+merged+`"shallow"`),
		"app/terragrunt.hcl": app + `locals { common = read_terragrunt_config("../common.hcl") }` + "\n" +
			dependency("unmerged", extra) + dependency("shallow", extra+merged+`"shallow"`) + dependency("deep", mocks+merged+`"deep_map_only"`) +
			dependency("skipped", mocks+"\nskip_outputs = true") + dependency("order", "skip_outputs = true") + dependency("off", mocks+"\nenabled = false") +
			dependency("validating", extra+merged+"\"shallow\"\nmock_outputs_allowed_terraform_commands = [\"validate\"]"),
	})
	equal(t, "the partial mocks", mocked(f.spec(asUnit)), "deep off read shallow skipped")
}

func TestUnitsWithWorkspaces(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"local", "s3"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			server := newStateServer(t)
			content := files{
				"net/terragrunt.hcl": `terraform { source = "../module" }`,
				"module/main.tf":     oneResource + `output "id" { value = "net-${terraform.workspace}" }`,
				"app/terragrunt.hcl": "dependency \"net\" { config_path = \"../net\" }\ninputs = { v = dependency.net.outputs.id }",
				"app/main.tf":        echoModule,
			}
			if backend == "s3" {
				content["module/backend.tf"] = strings.Replace(server.s3Backend(), "region", "key = \"net\"\nregion", 1)
			}
			f := newFixture(t, content)
			net := f.spec(asUnit, inNet, inWorkspace("blue"))
			afterNet := func(s *runspec.Spec) { s.Upstream = []stack.Definition{net.Stack} }
			if backend == "s3" {
				f.expect(f.spec(asUnit, afterNet), runspec.Failed, "a dependency has no outputs yet")
				contains(t, strings.Join(f.succeed(f.spec(asUnit, inNet, inWorkspace("blue"), readOnly)).Warnings, "\n"), "does not exist yet")
				equal(t, "what those plans stored", server.state("/bucket/env:/blue/net"), "")
			}

			equal(t, "LocalState", f.succeed(net).LocalState, backend == "local")
			f.succeed(f.applyOf(net))
			must(t, f.Discard(t.Context(), net.ID))
			f.succeed(f.planned(asUnit, afterNet))
			contains(t, read(t, f.data(keptState("default"))), "net-blue")
		})
	}
}

func TestCancelledUnitSavesItsState(t *testing.T) {
	t.Parallel()
	g, server := newGate(t), newStateServer(t)
	f := newFixture(t, files{"app/terragrunt.hcl": server.remoteState(), "app/main.tf": provisioned("(" + g.script() + ") >/dev/null 2>&1 & wait")})
	apply := f.planned(asUnit)
	run := f.start(apply)
	g.await(run)
	f.Cancel(apply.ID)
	f.check(apply, <-run, runspec.Cancelled, "cancelled")
	g.awaitGone()
	equal(t, "the interrupts", strings.Count(f.log(apply), "Interrupt received"), 1)
	lacks(t, f.log(apply), "Two interrupts")
	contains(t, server.state("/app"), `"first"`)
}

func TestUnitKeepsItsErroredState(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	f := newFixture(t, files{
		"app/terragrunt.hcl": server.remoteState() + "terraform {\nsource = \"../module\"\n" + hook("after", "apply", "rm errored.tfstate") + "}",
		"module/main.tf":     oneResource,
	})
	apply := f.planned(asUnit)
	server.with(func() { server.refuseWrites = true })
	result := f.expect(apply, runspec.Interrupted, "the backend did not take the state")
	must(t, f.Discard(t.Context(), apply.PlanID))
	_, rest, _ := strings.Cut(result.Error, "kept as ")
	contains(t, read(t, f.data(strings.Fields(rest)[0])), "terraform_data")
}

func TestUnitCreatesNoBucket(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			t.Errorf("a plan sent %s %s", r.Method, r.URL.Path)
		}
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, "<Error><Code>NoSuchBucket</Code></Error>")
	}))
	t.Cleanup(server.Close)
	f := newFixture(t, files{"app/main.tf": oneResource, "app/terragrunt.hcl": fmt.Sprintf(`remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket = "missing", key = "app", region = "eu-west-1", endpoint = %q, force_path_style = true
    skip_credentials_validation = true, skip_requesting_account_id = true, skip_metadata_api_check = true
  }
}`, server.URL)}, withEnv("TG_BACKEND_BOOTSTRAP=true", "AWS_ENDPOINT_URL="+server.URL, "AWS_ACCESS_KEY_ID=test-access", "AWS_SECRET_ACCESS_KEY=test-secret"))
	contains(t, f.expect(f.spec(asUnit), runspec.Failed).Error, "does not exist")
}

func TestUnitRefusals(t *testing.T) {
	t.Parallel()
	terraform := func(body string) string { return "terraform {\nsource = \"../module\"\n" + body + "\n}\n" }
	for name, test := range map[string]struct {
		config, headline string
		destroy, atApply bool
	}{
		"a download directory": {config: terraform("") + `download_dir = "${get_repo_root()}/cache"`, headline: "remove download_dir"},
		"a protected unit":     {config: terraform("") + "prevent_destroy = true", destroy: true, headline: "prevent_destroy"},
		"a hook's workspace":   {config: terraform(hook("before", "plan", "terraform workspace new other")), headline: "change its state"},
		"a workspace variable": {config: terraform("extra_arguments \"w\" {\ncommands = [\"plan\"]\nenv_vars = { TF_WORKSPACE = \"other\" }\n}"), headline: "sets TF_WORKSPACE"},
		"a replaced plan":      {config: terraform(hook("before", "apply", "echo >>${get_repo_root()}/../plan.tfplan")), atApply: true, headline: "has been replaced"},
		"an ignored failure": {
			config:   terraform("") + "inputs = { n = \"x\" }\nerrors {\nignore \"all\" { ignorable_errors = [\".*\"] }\n}",
			headline: "terraform plan failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, files{"app/terragrunt.hcl": test.config, "module/main.tf": oneResource + "variable \"n\" {\ntype = number\ndefault = 1\n}"})
			spec := f.spec(asUnit, func(s *runspec.Spec) { s.Flags.Destroy = test.destroy })
			if test.atApply {
				spec = f.planned(asUnit)
			}
			f.expect(spec, runspec.Failed, test.headline)
		})
	}
}

func TestTerragruntFromTheDataDirectory(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	for _, name := range []string{"git", "terraform"} {
		must(t, os.Symlink(testtools.Program(t, name), filepath.Join(bin, name)))
	}
	f := newFixture(t, files{"app/terragrunt.hcl": `terraform_binary = "absent"`, "app/main.tf": oneResource}, withEnv("PATH="+bin))
	f.expect(f.spec(asUnit), runspec.Failed, "no installed terragrunt", "the mirror has no releases.json")
	writeScript(t, f.data("engines", "terragrunt", "0.9.0", "terragrunt"), "exit 1")
	writeScript(t, f.data("engines", "terragrunt", "0.10.0", "terragrunt"), "exec '"+testtools.Program(t, "terragrunt")+`' "$@"`)
	f.succeed(f.spec(asUnit, inspection))
}
