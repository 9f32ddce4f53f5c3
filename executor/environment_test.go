package executor_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

func TestServersSecretsReachNoRun(t *testing.T) {
	t.Parallel()
	const token = "forge-token-value"
	seen := filepath.Join(t.TempDir(), "environment")
	f := newFixture(t, files{"app/main.tf": provisioned("env >'" + seen + "'")},
		withEnv("SLUICE_LISTEN=x", "ATLANTIS_GH_USER=x", "CLONE_URL=https://me:"+token+"@forge.test", "KEPT=yes", "CHECKPOINT_DISABLE="),
		func(c *executor.Config) { c.Secrets = []secret.Value{token, ""} })
	f.succeed(f.planned())
	contains(t, read(t, seen), "KEPT=yes", "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE=")
	lacks(t, read(t, seen), "SLUICE_", "ATLANTIS_", token)
	must(t, filepath.WalkDir(f.config.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			lacks(t, read(t, path), token)
		}
		return err
	}))

	f.commit(files{"app/main.tf": `output "o" { value = "committed ` + token + `" }`})
	plan := f.spec()
	contains(t, f.succeed(plan).Plan.Diff, `"committed ***"`)
	resumed, _ := f.resume(plan)
	lacks(t, f.log(plan)+resumed.Plan.Diff, token)
}

func TestRunsSecretsAreMasked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/terraform.tfvars": `db = { password = "sensitive-value" }`, "app/main.tf": `
variable "db" { sensitive = true }
variable "api_token" {}
variable "minted" {}
variable "region" {}
resource "terraform_data" "a" { for_each = toset(["123456789012"]) }
output "o" { value = [nonsensitive(var.db.password), var.api_token, base64encode(var.api_token), var.minted, var.region] }
`}, withEnv("TF_VAR_api_token=named-like-a-secret", "TF_VAR_region=eu-west-1"), func(c *executor.Config) {
		c.EnvSets = []executor.EnvSet{{
			Phases:  []runspec.Op{runspec.Plan},
			Command: []string{"sh", "-c", `echo "got printed-value" >&2; echo TF_VAR_minted=printed-value`},
		}}
	})
	plan := f.spec(func(s *runspec.Spec) { s.Redact = []string{`\d{12}`} })
	diff := f.succeed(plan).Plan.Diff
	apply := f.applyOf(plan)
	f.succeed(apply)
	for _, text := range []string{diff, read(t, f.data("runs", plan.ID, "log")), read(t, f.data("runs", apply.ID, "log"))} {
		contains(t, text, "eu-west-1", `"***"`)
		lacks(t, text, "sensitive-value", "named-like-a-secret", "bmFtZWQt", "printed-value", "123456789012")
	}
}

func TestEnvSets(t *testing.T) {
	t.Parallel()
	seen := filepath.Join(t.TempDir(), "environment")
	set := func(name, value string) []stack.Setting { return []stack.Setting{{Name: name, Value: value}} }
	f := newFixture(t, files{"app/main.tf": oneResource}, withWrapper(t, `env | grep ^X_ | sort >'`+seen+`'`), func(c *executor.Config) {
		c.EnvSets = []executor.EnvSet{
			{Values: set("X_ROLE", "none")},
			{Phases: []runspec.Op{runspec.Plan}, Values: set("X_ROLE", "read-{tenant}")},
			{Phases: []runspec.Op{runspec.Apply}, Command: []string{"echo", `{"X_ROLE": "write-{dir}-{workspace}"}`}},
			{Repos: []string{"forge.test/ACME/*"}, Stacks: []string{"app:*"}, Command: []string{"sh", "-c", `echo "export X_CWD='$PWD'"`}},
			{Stacks: []string{"trusted"}, Values: set("X_TRUSTED", "1")},
			{Stacks: []string{"prod"}, Values: set("X_BY_NAME", "1")},
			{Repos: []string{"forge.test/other/*"}, Values: set("X_OTHER", "1")},
		}
	})
	tenant := func(s *runspec.Spec) {
		s.Stack.Name, s.Stack.Tenant, s.Stack.Workspace, s.TrustedName = "prod", "acme", "blue", "trusted"
	}
	cwd, err := os.Getwd()
	must(t, err)
	cwd, err = filepath.EvalSymlinks(cwd)
	must(t, err)
	apply := f.planned(tenant)
	equal(t, "a plan's variables", read(t, seen), "X_CWD="+cwd+"\nX_ROLE=read-acme\nX_TRUSTED=1\n")
	f.succeed(apply)
	contains(t, read(t, seen), "X_ROLE=write-app-blue")
	f.succeed(f.spec(inspection))
	equal(t, "an inspection's variables", read(t, seen), "X_ROLE=read-\n")

	for headline, script := range map[string]string{
		"command failed":                "echo A=hunter2; exit 3",
		"must print NAME=value":         "echo hunter2",
		"or a JSON object":              `echo '{"A": hunter2'`,
		"cannot be passed to an enviro": "echo A={tenant}",
	} {
		f.restart(func(c *executor.Config) { c.EnvSets = []executor.EnvSet{{Command: []string{"sh", "-c", script}}} })
		plan := f.spec(func(s *runspec.Spec) { s.Stack.Tenant = "two words" })
		lacks(t, f.expect(plan, runspec.Failed, headline).Error+f.log(plan), "hunter2")
	}
}

func TestNewRefusesTheForgeTokenForModules(t *testing.T) {
	config := configFor(t.TempDir(), "", []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.https://x:forge-token@forge.test/.insteadOf"})
	config.Secrets = []secret.Value{"forge-token"}
	if _, err := executor.New(config); err == nil || !strings.Contains(err.Error(), "GIT_CONFIG_KEY_0 holds") {
		t.Errorf("got %v", err)
	}
}

func TestNewRefusesBadEnvSets(t *testing.T) {
	for want, set := range map[string]executor.EnvSet{
		"not a valid glob":      {Stacks: []string{"[x"}},
		"not a phase":           {Phases: []runspec.Op{runspec.Inspect}},
		"not a variable's name": {Values: []stack.Setting{{Name: "A=B"}}},
		"server's own secrets":  {Values: []stack.Setting{{Name: "GITHUB_TOKEN", Value: "forge-token"}}},
	} {
		config := configFor(t.TempDir(), "", nil)
		config.Secrets, config.EnvSets = []secret.Value{"forge-token"}, []executor.EnvSet{set}
		if _, err := executor.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
