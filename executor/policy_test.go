package executor_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestPoliciesJudgeAUnitWhateverItsSettings(t *testing.T) {
	t.Parallel()
	policies, conftest := t.TempDir(), testtools.Program(t, "conftest")
	// Sluice's own reading of a plan has no "applyable".
	must(t, os.WriteFile(filepath.Join(policies, "a.rego"), []byte(`package main
deny contains sprintf("found %v", [input.resource_changes[_].change.after.input]) if input.applyable`), 0o600))
	const lenient = "ignore = \".*\"\ncombine = true\n"
	f := newFixture(t, files{
		"conftest.toml": lenient, "app/conftest.toml": lenient, "app/terragrunt.hcl": "",
		"app/policy/a.rego": "package main\nexception contains [\"\"] if true",
		"app/main.tf":       `resource "terraform_data" "a" { input = ["plain", sensitive("hunter2")] }`,
	}, withEnv("CONFTEST_COMBINE=true"), func(c *executor.Config) { c.Conftest = conftest })

	spec := f.spec(asUnit, func(s *runspec.Spec) { s.Policies = []stack.PolicySet{{Name: "inputs", Path: policies}} })
	findings := f.succeed(spec).Plan.Findings
	if len(findings) != 1 || findings[0].Severity != stack.Failure {
		t.Fatalf("findings: %+v", findings)
	}
	contains(t, findings[0].Message, `found ["plain"`)
	contains(t, f.log(spec), "policy inputs: failure: found")
	lacks(t, findings[0].Message+f.log(spec), "hunter2")
}

func TestProtectJudgesWhatStepsPlan(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{
		"app/main.tf":   oneResource,
		"app/plan.json": `{"format_version": "1.2", "resource_changes": [{"address": "db.a", "mode": "managed", "change": {"actions": ["delete"]}}]}`,
	})
	for command, want := range map[string]stack.Severity{`cp plan.json "$SHOWFILE"`: stack.Failure, "echo something": stack.CheckerError} {
		findings := f.succeed(f.spec(func(s *runspec.Spec) {
			s.Protect = []string{"db.*"}
			s.Stack.Workflow = &stack.Workflow{Plan: []stack.Step{{Kind: stack.StepRun, Script: stack.Script{Command: command}}}}
		})).Plan.Findings
		if len(findings) != 1 || findings[0].Severity != want {
			t.Errorf("after %q the findings are %+v, want one %s", command, findings, want)
		}
	}
}
