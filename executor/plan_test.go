package executor_test

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func TestPlanAndApply(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		server := newStateServer(t)
		f := newFixture(t, files{"app/main.tf": server.httpBackend() + `
resource "terraform_data" "changed" { input = "old" }
resource "terraform_data" "replaced" { triggers_replace = 1 }
resource "terraform_data" "destroyed" {}
`})
		f.engine = engine
		apply := f.planned()
		server.with(func() { equal(t, "locks taken by a plan", server.locks, 0) })
		f.succeed(apply)
		server.with(func() { equal(t, "locks taken by an apply", server.locks, 1) })

		f.commit(files{"app/extra.auto.tfvars": "undeclared = 1", "app/main.tf": server.httpBackend() + `
resource "terraform_data" "changed" { input = "Warning: new\nChanges to Outputs:\n- item" }
resource "terraform_data" "replaced" { triggers_replace = 2 }
output "o" { value = "last" }
`})
		plan := f.spec()
		result := f.succeed(plan)
		equal(t, "the state", result.State, stack.StateID("http "+server.host()+"/app"))
		equal(t, "LocalState", result.LocalState, false)
		equal(t, "Resources", result.Resources, 3)
		equal(t, "the counts", result.Plan.Counts, stack.Counts{Add: 1, Change: 1, Destroy: 2, Outputs: 1})
		equal(t, "Destroys", strings.Join(result.Plan.Destroys, " "), "terraform_data.destroyed")
		equal(t, "Replaces", strings.Join(result.Plan.Replaces, " "), "terraform_data.replaced")
		if diff := result.Plan.Diff; !strings.HasPrefix(diff, "  # terraform_data.changed will be") || !strings.HasSuffix(diff, `+ o = "last"`) {
			t.Errorf("the diff is not the changes alone:\n%s", diff)
		}
		contains(t, f.log(plan), result.Plan.Diff, "Refreshing state", "using "+string(engine)+" "+result.EngineVersion)
		lacks(t, f.log(plan), f.config.DataDir, "format_version")
		equal(t, "Resources of an inspection", f.succeed(f.spec(inspection)).Resources, 3)
	})
}

func TestPlansWithoutResourceChangesCount(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		f := newFixture(t, files{"app/main.tf": oneResource})
		f.engine = engine
		f.succeed(f.planned())
		if plan := f.succeed(f.spec()).Plan; plan.Changes || plan.Diff != "" {
			t.Errorf("an unchanged stack gave %+v", plan)
		}
		const output = `output "o" { value = 1 }`
		for _, step := range []struct {
			code   string
			counts stack.Counts
			before int
		}{
			{"resource \"terraform_data\" \"b\" {}\nmoved {\nfrom = terraform_data.a\nto = terraform_data.b\n}", stack.Counts{Move: 1}, 1},
			{"removed {\nfrom = terraform_data.b\nlifecycle { destroy = false }\n}", stack.Counts{Forget: 1}, 1},
			{output, stack.Counts{Outputs: 1}, 0},
			{oneResource + output + "\nimport {\nto = terraform_data.a\nid = \"x\"\n}", stack.Counts{Import: 1}, 0},
		} {
			f.commit(files{"app/main.tf": step.code})
			plan := f.spec()
			result := f.succeed(plan)
			if !result.Plan.Changes || result.Plan.Diff == "" || result.Plan.Counts != step.counts || result.Resources != step.before {
				t.Errorf("got %+v on %d resources, want %+v on %d", result.Plan, result.Resources, step.counts, step.before)
			}
			f.succeed(f.applyOf(plan))
		}
	})
}

func TestDigest(t *testing.T) {
	t.Parallel()
	const code = `
variable "password" { sensitive = true }
resource "terraform_data" "a" { input = [var.password, abspath(path.module)] }
`
	f := newFixture(t, files{"app/main.tf": code})
	first := f.succeed(f.spec(withVar("password", "one"))).Plan
	f.commit(files{"app/main.tf": "# A comment changes nothing.\n" + code})
	equal(t, "an equal plan's digest", f.succeed(f.spec(withVar("password", "one"))).Plan.Digest, first.Digest)
	if f.succeed(f.spec(withVar("password", "two"))).Plan.Digest == first.Digest {
		t.Error("the digest ignores a sensitive value")
	}
}

func TestFlags(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": oneResource + `resource "terraform_data" "b" {}`})
	flags := func(flags stack.Flags) func(*runspec.Spec) { return func(s *runspec.Spec) { s.Flags = flags } }
	f.succeed(f.planned(flags(stack.Flags{Targets: []string{"terraform_data.a"}, Parallelism: 1})))

	equal(t, "-destroy", f.succeed(f.spec(flags(stack.Flags{Destroy: true}))).Plan.Counts, stack.Counts{Destroy: 1})
	equal(t, "-refresh-only", f.succeed(f.spec(flags(stack.Flags{RefreshOnly: true}))).Plan.Changes, false)
	replace := f.spec(flags(stack.Flags{Replace: []string{"terraform_data.a"}, NoRefresh: true}))
	equal(t, "-replace", f.succeed(replace).Plan.Counts, stack.Counts{Add: 2, Destroy: 1})
	lacks(t, f.log(replace), "Refreshing state")
}

func TestVariables(t *testing.T) {
	t.Parallel()
	arguments := filepath.Join(t.TempDir(), "arguments")
	f := newFixture(t, files{
		"shared.tfvars":     "text = \"file\"\nfiled = \"stack-file\"",
		"app/flag.tfvars":   "text = \"file\"\nfiled = \"flag-file\"",
		"app/z.auto.tfvars": `text = "automatic"`,
		"app/more.tf.json":  `{"variable": {"tags": {"type": "map(number)"}}}`,
		"app/main.tf": `
variable "text" {}
variable "filed" {}
variable "count_of" { type = number }
variable "names" { type = list(string) }
variable "inherited" {}
output "o" { value = "${var.text} ${var.filed} ${var.count_of + 1} ${var.names[1]} ${var.tags.a} ${var.inherited}" }
`}, withEnv("TF_VAR_inherited=env", "TF_VAR_undeclared=1"), withWrapper(t, `echo "$@" >>'`+arguments+`'`))
	given := func(s *runspec.Spec) {
		s.Stack.VarFiles, s.Flags.VarFiles = []string{"../shared.tfvars"}, []string{"flag.tfvars"}
		s.Stack.Vars = []stack.Setting{
			{Name: "text", Value: "[not-a-list]"}, {Name: "count_of", Value: "1"}, {Name: "names", Value: `["a", "b"]`},
			{Name: "tags", Value: "{a = 7}"}, {Name: "spare", Value: "x"},
		}
		s.Flags.Vars = []stack.Setting{{Name: "count_of", Value: "41"}}
	}
	result := f.succeed(f.spec(given))
	contains(t, result.Plan.Diff, `"[not-a-list] flag-file 42 b 7 env"`)
	contains(t, strings.Join(result.Warnings, "\n"), `no variable "spare"`)
	lacks(t, read(t, arguments), "not-a-list")
	equal(t, "the number of version calls", strings.Count(read(t, arguments), "version -json"), 1)

	lacks(t, f.expect(f.spec(withVar("names", "hunter2")), runspec.Failed, `"names" must be written as in HCL`).Error, "hunter2")
	f.expect(f.spec(func(s *runspec.Spec) { s.Flags.Vars = []stack.Setting{{Name: "typo"}} }), runspec.Failed, `no variable "typo"`)
}

func TestVariablesOutsideThePlan(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		constant := map[stack.Engine]string{stack.Terraform: "const = true"}[engine]
		f := newFixture(t, files{"module/main.tf": oneResource, "app/it's.tfvars": `from = "../module"`, "app/main.tf": `
variable "from" {
  type = string
  ` + constant + `
}
variable "session" { ephemeral = true }
module "m" { source = var.from }
`})
		f.engine = engine
		filed := func(s *runspec.Spec) { s.Stack.VarFiles = []string{"it's.tfvars"} }
		f.succeed(f.planned(withVar("session", "x"), filed))
		equal(t, "Resources", f.succeed(f.spec(inspection, filed)).Resources, 1)
	})
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	outside := t.TempDir()
	writeScript(t, filepath.Join(outside, "values"), "")
	f := newFixture(t, files{
		"app/main.tf":             oneResource,
		"app/link.tfvars":         "-> " + filepath.Join(outside, "values"),
		"app/out":                 "-> " + outside,
		"linked/terraform.tfvars": "-> " + filepath.Join(outside, "values"),
		"broken/main.tf":          `resource "terraform_data" "a" {`,
	})
	for _, test := range []struct {
		headline string
		adjust   func(*runspec.Spec)
	}{
		{`the directory "gone" does not exist`, func(s *runspec.Spec) { s.Stack.Dir = "gone" }},
		{`"app/main.tf" is not a directory`, func(s *runspec.Spec) { s.Stack.Dir = "app/main.tf" }},
		{`"../x" is not a plain path inside`, func(s *runspec.Spec) { s.Stack.Dir = "../x" }},
		{`the directory "app/out" leads outside`, func(s *runspec.Spec) { s.Stack.Dir = "app/out" }},
		{`the file "terraform.tfvars" leads outside`, func(s *runspec.Spec) { s.Stack.Dir = "linked" }},
		{`the var file "gone.tfvars" does not exist`, func(s *runspec.Spec) { s.Stack.VarFiles = []string{"gone.tfvars"} }},
		{`the var file "link.tfvars" leads outside`, func(s *runspec.Spec) { s.Flags.VarFiles = []string{"link.tfvars"} }},
		{`the var file "../../x" leads outside`, func(s *runspec.Spec) { s.Flags.VarFiles = []string{"../../x"} }},
		{`the var file "../broken" is not a file`, func(s *runspec.Spec) { s.Flags.VarFiles = []string{"../broken"} }},
		{`the backend config file "out/values" leads outside`, func(s *runspec.Spec) { s.Stack.BackendConfigFiles = []string{"out/values"} }},
		{"terraform init failed: Unclosed configuration block", func(s *runspec.Spec) { s.Stack.Dir = "broken" }},
		{"cannot be a workspace's name", inWorkspace("..")},
		{"cannot check out commit 000000000000", func(s *runspec.Spec) { s.Source.Commit = strings.Repeat("0", 40) }},
		{"is not a full commit hash", func(s *runspec.Spec) { s.Source.Commit = "main" }},
		{"upgrade it", func(s *runspec.Spec) { s.Version++ }},
		{"is not a run's ID", func(s *runspec.Spec) { s.ID = "../x" }},
		{"cannot start the run", func(s *runspec.Spec) { s.Redact = []string{"("} }},
		{"names no saved plan", func(s *runspec.Spec) { s.Op = runspec.Apply }},
		{"the saved plan is gone", func(s *runspec.Spec) { s.Op, s.PlanID = runspec.Apply, "unknown" }},
	} {
		spec := f.spec(test.adjust)
		lacks(t, f.expect(spec, runspec.Failed, test.headline).Error, f.config.DataDir)
		equal(t, "a working directory is left", exists(f.data("runs", spec.ID, "work")), false)
	}

	f.restart(func(c *executor.Config) {
		c.GitDir = func(context.Context, runspec.Source) (string, error) { return "", errors.New("the forge is down") }
	})
	contains(t, f.expect(f.spec(), runspec.Failed, "cannot get the commit").Error, "\nthe forge is down")
	if _, err := f.Log(t.Context(), "unknown"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the log of an unknown run: %v", err)
	}
	if err := executor.Supervise(t.Context(), f.data("runs", "run-1")); err == nil {
		t.Error("a supervisor started without the run's lock")
	}
}
