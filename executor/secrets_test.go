package executor_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

// shown returns all that a run has left on disk for people to read.
func (f *fixture) shown(spec runspec.Spec) string {
	var text strings.Builder
	for _, name := range []string{"log", "result.json", "changes", "progress", "supervisor.err"} {
		content, _ := os.ReadFile(f.data("runs", spec.ID, name)) // No run has them all.
		text.Write(content)
	}
	return text.String()
}

// passwordIn returns the result of the one random_password in a state.
func passwordIn(t *testing.T, state string) string {
	t.Helper()
	match := regexp.MustCompile(`"result": ?"(\w{20})"`).FindStringSubmatch(state)
	if match == nil {
		t.Fatalf("no password is in:\n%s", state)
	}
	return match[1]
}

const newPassword = `
resource "random_password" "p" {
  length  = 20
  special = false
}
`

func databaseOutputs(password string) string {
	return fmt.Sprintf(`
resource "random_pet" "needs_a_provider" {}
output "host" { value = "db.example.test" }
output "login" {
  value     = { password = %q, pin = 4821, user = "admin", key = "first-line-of-key\nsecond-line-of-key" }
  sensitive = true
}
`, password)
}

const usesDatabase = `
locals { db = data.terraform_remote_state.db.outputs }
resource "terraform_data" "admin" {
  for_each = toset([local.db.login.password])
  input    = { all = local.db, json = jsonencode(local.db.login), note = "ask the admin" }
}
resource "terraform_data" "url" { input = "pw=${local.db.login.password};" }
`

func TestSensitiveOutputsOfUpstreamStatesAreMasked(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		server := newStateServer(t)
		f := newFixture(t, files{
			"net/main.tf": server.httpBackend() + databaseOutputs("first-pa55word"),
			"app/main.tf": usesDatabase + `
data "terraform_remote_state" "db" {
  backend = "http"
  config  = { address = "` + server.URL + `/app" }
}`,
		})
		f.engine = engine
		secrets := []string{"first-pa55word", "second-pa55word", "4821", "line-of-key", `= "admin"`, `"\"admin\""`}
		planAndApply := func(outcome runspec.Outcome) runspec.Result {
			plan := f.spec()
			result := f.expect(plan, outcome)
			lacks(t, f.shown(plan), secrets...)
			lacks(t, f.shown(plan), "cannot tell which outputs")
			if outcome == runspec.Succeeded {
				apply := f.applyOf(plan)
				f.succeed(apply)
				lacks(t, f.shown(apply), secrets...)
			}
			return result
		}
		f.succeed(f.planned(inNet))
		contains(t, planAndApply(runspec.Succeeded).Plan.Diff, `"db.example.test"`, `"ask the admin"`, `resource "terraform_data" "admin"`, `"pw=***;"`, "Plan: 2 to add")

		// The former password is sensitive in no state.
		f.commit(files{"net/main.tf": server.httpBackend() + databaseOutputs("second-pa55word")})
		f.succeed(f.planned(inNet))
		contains(t, planAndApply(runspec.Succeeded).Plan.Diff, `"pw=***;" -> "pw=***;"`)

		f.commit(files{"app/check.tf": `
resource "terraform_data" "check" {
  lifecycle {
    precondition {
      condition     = local.db.host == ""
      error_message = "Cannot log in with ${local.db.login.password}."
    }
  }
}`})
		contains(t, planAndApply(runspec.Failed).Error, "Cannot log in with ***.")

		f.commit(files{"app/main.tf": "", "app/check.tf": ""})
		contains(t, planAndApply(runspec.Succeeded).Plan.Diff, "2 to destroy")
	})
}

func TestSecretsThatAnApplyMakesAreMasked(t *testing.T) {
	t.Parallel()
	const code = newPassword + `
resource "terraform_data" "copy" { input = random_password.p.result }
resource "terraform_data" "use" {
  provisioner "local-exec" { command = "echo got ${terraform_data.copy.output}; false --password ${terraform_data.copy.output}" }
}`
	script := func(command string) []stack.Step {
		return []stack.Step{{Kind: stack.StepRun, Script: stack.Script{Command: command}}}
	}
	for name, adjust := range map[string]func(*runspec.Spec){
		"relayed":    func(*runspec.Spec) {},
		"no relay":   func(s *runspec.Spec) { s.Stack.NoRelay = true },
		"terragrunt": func(s *runspec.Spec) { s.Stack.Terragrunt = true },
		"run steps": func(s *runspec.Spec) {
			s.Stack.Workflow = &stack.Workflow{Name: "w", Plan: script("terraform init && terraform plan -out $PLANFILE"), Apply: script("terraform apply $PLANFILE")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := newStateServer(t)
			f := newFixture(t, files{"app/main.tf": server.httpBackend() + code, "app/terragrunt.hcl": ""})
			apply := f.planned(adjust)
			contains(t, f.expect(apply, runspec.Failed).Error, "--password ***")
			contains(t, f.log(apply), "random_password.p: Creation complete", "(local-exec): got ***")
			lacks(t, f.shown(apply), passwordIn(t, server.state("/app")))
		})
	}
}

func TestAProvidersAnswerIsMaskedInALiveLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": newPassword + `
ephemeral "random_password" "e" {
  length  = 30
  special = false
}
resource "local_file" "f" {
  filename = "/dev/null/${random_password.p.result}"
  content  = ""
}
resource "random_pet" "use" {
  provisioner "local-exec" { command = "false --with ${ephemeral.random_password.e.result}" }
}
resource "random_pet" "computed" {
  provisioner "local-exec" { command = "false ${sensitive(strrev("detupmoc-hsuh"))}" }
}`})
	apply := f.planned()
	contains(t, f.expect(apply, runspec.Failed).Error, "open ***", "false --with ***", "command '***'")
	contains(t, f.log(apply), "[id=none]")
	lacks(t, f.shown(apply), "hush", passwordIn(t, read(t, f.data(keptState("default")))))
}

func TestCopiesWithoutAMarkAreMasked(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		code := func(host string, pin, size int) files {
			return files{"app/main.tf": newPassword + fmt.Sprintf(`
resource "terraform_data" "login" { input = { host = %q, password = random_password.p.result, user = sensitive("admin") } }
resource "terraform_data" "pin" { input = sensitive(%d) }
resource "terraform_data" "size" { input = sensitive(%d) }
resource "terraform_data" "open" { triggers_replace = { role = "admin", count = 3, host = %[1]q } }
`, host, pin, size)}
		}
		f := newFixture(t, code("a", 918273, 3))
		f.engine = engine
		f.succeed(f.planned())
		f.commit(code("b", 564738, 4))
		f.commit(files{"app/more.tf": `resource "terraform_data" "more" { input = { role = "admin", count = 3 } }`})
		plan := f.spec()
		diff := f.succeed(plan).Plan.Diff
		contains(t, diff, `role  = "admin"`, "count = 3", "3 to change", "output = *** ->", `user     = "***"`)
		lacks(t, f.shown(plan), passwordIn(t, read(t, f.data(keptState("default")))), "918273", "564738", "output = 3", `"before":"3"`, `"before":"\"admin\""`)
	})
}

func TestCredentialsInSourcesAreMasked(t *testing.T) {
	t.Parallel()
	server := newStateServer(t)
	f := newFixture(t, files{"app/main.tf": strings.ReplaceAll(`
module "a" { source = "git::http://user:first-t0ken@HOST/a.git" }
module "b" { source = "git::http://second-t0ken@HOST/b.git" }
module "c" { source = "http://HOST/c.zip?private_token=third-t0ken" }
module "d" { source = "http://HOST/the-servers-own/d.zip" }
`, "HOST", server.host())}, func(c *executor.Config) { c.Secrets = []secret.Value{"the-servers-own"} })
	plan := f.spec()
	contains(t, f.expect(plan, runspec.Failed).Error, server.host(), "private_token=***")
	lacks(t, f.shown(plan), "t0ken", "the-servers-own")
}

func TestCredentialsAtHomeAreMasked(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	stored := files{
		".aws/credentials":                   "\ufeff[default]\r\naws_access_key_id = AKIAhush0\r\naws_secret_access_key = hush/1+x\r\nregion = eu-west-1\r\n",
		".git-credentials":                   "https://bot:hush-2@git.example.test\n",
		".ssh/deploy":                        "-----BEGIN OPENSSH PRIVATE KEY-----\nhush3AAAA\nhush4BBBB\n-----END OPENSSH PRIVATE KEY-----\n",
		".netrc":                             "machine example.test login bot password hush-5\n",
		".terraform.d/credentials.tfrc.json": `{"credentials": {"example.test": {"token": "hush-6"}}}`,
		".docker/config.json":                `{"auths": {"example.test": {"auth": "hush7abc"}}}`,
		".vault-token":                       "hvs.hush-8",
		".npmrc":                             "//example.test/:_authToken=hush-9\n",
		".pgpass":                            "db:5432:*:app:hush-10\n",
		"elsewhere/cluster":                  "users:\n- name: bot\n  user:\n    token: hush-11\n",
	}
	for name, text := range stored {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(home, name), []byte(text), 0o600))
	}
	f := newFixture(t, files{"app/main.tf": `
resource "terraform_data" "a" { input = [for name in fileset(pathexpand("~"), "**") : file("~/${name}")] }
`}, withEnv("HOME="+home, "KUBECONFIG="+filepath.Join(home, "elsewhere/cluster")))
	plan := f.spec()
	contains(t, f.succeed(plan).Plan.Diff, "aws_secret_access_key = ***", "region = eu-west-1", "machine example.test login bot", "token: ***")
	lacks(t, f.shown(plan), "hush")
}

func TestARestoredReplacementKeepsItsMarks(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	server := newLockingServer(t)
	f := newFixture(t, files{"app/main.tf": server.httpBackend() + `resource "random_pet" "a" { prefix = "plain" }`}, withSupervisorPID)
	f.succeed(f.planned())
	f.commit(files{"app/main.tf": server.httpBackend() + newPassword + fmt.Sprintf(`
resource "random_pet" "a" { prefix = sha1(random_password.p.result) }
resource "terraform_data" "gate" {
  depends_on = [random_pet.a]
  provisioner "local-exec" { command = %q }
}`, g.script())})
	apply := f.planned()
	f.crash(apply, g)
	contains(t, f.recovered(apply), "random_pet.a")
	var state struct {
		Resources []struct {
			Type      string
			Instances []struct {
				Marks json.RawMessage `json:"sensitive_attributes"`
			}
		}
	}
	must(t, json.Unmarshal([]byte(server.state("/app")), &state))
	marks := map[string]string{}
	for _, resource := range state.Resources {
		marks[resource.Type] = string(resource.Instances[0].Marks)
	}
	contains(t, marks["random_pet"], `"prefix"`)
	contains(t, marks["random_password"], `"result"`)
	equal(t, "the next plan", f.succeed(f.spec()).Plan.Counts, stack.Counts{Add: 1})
}

func TestNoCopyOfAnEncryptedStateIsInTheClear(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	server := newLockingServer(t)
	code := server.httpBackend() + encrypted
	// No file of the repository has the value.
	code += `resource "random_pet" "a" { keepers = { k = sensitive(strrev("etats-eht-ni")), round = fileexists("pets.tf") } }`
	f := newFixture(t, files{"app/main.tf": code}, withSupervisorPID)
	f.engine = stack.Tofu
	passphrase := withVar("passphrase", "correct horse battery staple")
	nothingInClear := func() {
		t.Helper()
		for _, dir := range []string{"runs", "backups"} {
			_ = filepath.WalkDir(f.data(dir), func(path string, entry os.DirEntry, _ error) error { // There may be no backup yet.
				if entry != nil && entry.Type().IsRegular() && strings.Contains(read(t, path), "in-the-state") {
					t.Errorf("%s has a value of the state", path)
				}
				return nil
			})
		}
	}
	state := f.succeed(f.planned(passphrase)).State
	f.commit(files{"app/pets.tf": strings.Replace(twoPets(g.script()), "provisioner", "lifecycle { replace_triggered_by = [random_pet.a] }\n  provisioner", 1)})
	apply := f.planned(passphrase)
	f.crash(apply, g)
	nothingInClear()
	contains(t, f.recovered(apply), "random_pet.a", "random_pet.second")
	contains(t, read(t, f.data("backups", apply.ID, "terraform.tfstate")), "encrypted_data")
	equal(t, "the next plan", f.succeed(f.spec(passphrase)).Plan.Counts, stack.Counts{Add: 1, Destroy: 1})

	removal := f.spec(passphrase, func(s *runspec.Spec) {
		s.Op, s.State, s.Edit.Addresses = runspec.StateRm, state, []string{"random_pet.a"}
	})
	contains(t, read(t, f.data(f.succeed(removal).Backup)), "encrypted_data")
	nothingInClear()
}

func TestAPlanIsEncryptedAsTheEnvironmentEncryptsItsState(t *testing.T) {
	t.Parallel()
	const config = `{
  "key_provider": {"pbkdf2": {"k": {"passphrase": "correct horse battery staple", "iterations": 200000, "hash_function": "sha256"}}},
  "method": {"aes_gcm": {"m": {"keys": "${key_provider.pbkdf2.k}"}}},
  "state": {"method": "method.aes_gcm.m"}
}`
	f := newFixture(t, files{"app/main.tf": oneResource}, func(c *executor.Config) {
		c.EnvSets = []executor.EnvSet{{Values: []stack.Setting{{Name: "TF_ENCRYPTION", Value: config}}}}
	})
	f.engine = stack.Tofu
	plan := f.spec()
	f.succeed(plan)
	dir, err := rundir.Of(f.data(), plan.ID)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, read(t, dir.PlanFile()), "encrypted_data")
	f.succeed(f.applyOf(plan))
}

func TestSensitiveOutputsThatAHookHasCopiedAreMasked(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{
		"net/main.tf":        newStateServer(t).httpBackend() + databaseOutputs("first-pa55word"),
		"app/db.auto.tfvars": `db = { host = "db.example.test", password = "first-pa55word" }`,
		"app/main.tf": `
variable "db" {}
resource "terraform_data" "a" {
  input = var.db
  provisioner "local-exec" { command = "echo ${var.db.password}" }
}`,
	})
	f.succeed(f.planned(inNet))
	plan := f.spec(func(s *runspec.Spec) { s.Prepared, s.Upstream = true, []stack.Definition{f.spec(inNet).Stack} })
	contains(t, f.succeed(plan).Plan.Diff, `"db.example.test"`, `password = "***"`)
	apply := f.applyOf(plan)
	f.succeed(apply)
	lacks(t, f.shown(plan)+f.shown(apply), "pa55word")
}

func TestSensitiveOutputsOfADependencyAreMaskedAfterTheyChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{
		"net/terragrunt.hcl": "", "net/main.tf": databaseOutputs("first-pa55word"),
		"app/terragrunt.hcl": "dependency \"db\" { config_path = \"../net\" }\ninputs = { login = dependency.db.outputs.login }",
		"app/main.tf":        "variable \"login\" { type = map(string) }\nresource \"terraform_data\" \"a\" { input = var.login }",
	})
	unit := func(s *runspec.Spec) { s.Stack.Terragrunt = true }
	upstream := f.spec(inNet, unit).Stack
	dependent := func(s *runspec.Spec) { s.Upstream = []stack.Definition{upstream} }
	f.succeed(f.planned(inNet, unit))
	f.succeed(f.planned(unit, dependent))
	f.commit(files{"net/main.tf": databaseOutputs("second-pa55word")})
	f.succeed(f.planned(inNet, unit))
	plan := f.spec(unit, dependent)
	contains(t, f.succeed(plan).Plan.Diff, `"***" -> "***"`)
	lacks(t, f.shown(plan), "pa55word", "4821", "line-of-key", `"admin"`)
}

func TestMessagesAreLeftOutIfTheirSecretsCannotBeLearned(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": newPassword}, withWrapper(t, `if [ "$1" = show ] && [ -e unreadable ]; then exit 1; fi`))
	f.succeed(f.planned())
	f.commit(files{"app/unreadable": "", "app/check.tf": `
output "o" {
  value = 1
  precondition {
    condition     = random_password.p.length == 0
    error_message = nonsensitive(random_password.p.result)
  }
}`})
	plan := f.spec()
	contains(t, f.expect(plan, runspec.Failed).Error, "left out the engine's messages", "show failed")
	contains(t, f.log(plan), "random_password.p: Refreshing state...")
	lacks(t, f.shown(plan), passwordIn(t, read(t, f.data(keptState("default")))))
}

func TestAnUpstreamWorkspaceIsAskedAndNeverMadeAgain(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		const object = "/bucket/env:/blue/db"
		server := newStateServer(t)
		server.with(func() {
			server.states[object] = `{"version": 4, "terraform_version": "1.5.0", "serial": 1, "lineage": "db", "outputs": {
"host": {"type": "string", "value": "db.example.test"}, "password": {"type": "string", "value": "first-pa55word", "sensitive": true}}}`
		})
		settings := regexp.MustCompile(`(?s)"s3" \{(.*)\}\s*\}`).FindStringSubmatch(server.s3Backend())[1]
		f := newFixture(t, files{"app/main.tf": `
data "terraform_remote_state" "db" {
  backend   = "s3"
  workspace = "blue"
  config = {
    key = "db"` + settings + `}
}
resource "terraform_data" "a" { input = data.terraform_remote_state.db.outputs }`})
		f.engine = engine
		plan := f.spec()
		contains(t, f.succeed(plan).Plan.Diff, `host     = "db.example.test"`, `password = "***"`)
		f.succeed(f.applyOf(plan))

		server.with(func() { delete(server.states, object) })
		f.commit(files{"app/main.tf": ""})
		plan = f.spec()
		contains(t, f.succeed(plan).Plan.Diff, `password = "***"`)
		contains(t, f.log(plan), "so all are masked: its workspace does not exist")
		equal(t, "the upstream state", server.state(object), "")
	})
}
