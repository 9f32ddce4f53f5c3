package executor_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func mirroredAt(url string) executor.Downloads {
	return executor.Downloads{TerraformMirror: url, TofuMirror: url, TerragruntMirror: url}
}

func TestChoiceOfEngine(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": oneResource})
	install := func(name, reported string) {
		writeScript(t, f.data("engines", "terraform", name, "terraform"), fmt.Sprintf(
			`[ "$1" != version ] || exec echo '{"terraform_version": "%s"}'`+"\n"+`exec '%s' "$@"`, reported, testtools.Program(t, "terraform")))
	}
	for _, version := range []string{"9.2.0", "9.10.0", "9.11.0-rc1", "10.0.0"} {
		install(version, version)
	}
	install("8.0.0", "8.0.1")
	needs := func(version string, constraints ...string) runspec.Spec {
		return f.spec(func(s *runspec.Spec) { s.Stack.Version, s.Stack.Constraints = version, constraints })
	}
	if version := f.succeed(needs("", ">= 1.0")).EngineVersion; version[:2] != "1." {
		t.Errorf("%s was chosen over the one on PATH", version)
	}
	equal(t, "a named pre-release", f.succeed(needs("9.11.0-rc1", ">= 9.11")).EngineVersion, "9.11.0-rc1")
	f.expect(needs("", "~> 7.0"), runspec.Failed, "no installed terraform matches ~> 7.0", "the mirror has no index.json", "PATH has 1.")
	f.expect(needs("9.2.0", "< 9"), runspec.Failed, "names terraform 9.2.0, but")
	f.expect(needs("0.12.31"), runspec.Failed, ">= 0.13")
	f.expect(needs("8.0.0"), runspec.Failed, "holds version 8.0.1")
	f.expect(needs("", "newest"), runspec.Failed, "not a version constraint")

	first, second := needs("", ">= 9", "< 10"), needs("9.10.0")
	equal(t, "the newest match", f.succeed(first).EngineVersion, "9.10.0")
	f.succeed(second)
	install("9.12.0", "9.12.0")
	equal(t, "the apply's version", f.succeed(f.applyOf(first)).EngineVersion, "9.10.0")
	install("9.10.0", "9.10.10")
	f.expect(f.applyOf(second), runspec.Failed, "changed from 9.10.0 to 9.10.10")
}

func TestANamedTerragruntIsDownloadedThoughPathHasAnother(t *testing.T) {
	t.Parallel()
	mirror := testtools.NewMirror(t)
	mirror.Publish("terragrunt", "9.1.0", fmt.Appendf(nil,
		"#!/bin/sh\n[ \"$1\" != --version ] || exec echo terragrunt version v9.1.0\nexec '%s' \"$@\"\n", testtools.Program(t, "terragrunt")))
	f := newFixture(t, files{"app/terragrunt.hcl": `terraform_binary = "absent"`, "app/main.tf": oneResource},
		func(c *executor.Config) { c.Downloads = mirroredAt(mirror.URL) })
	needs := func(version string) runspec.Spec {
		return f.spec(asUnit, inspection, func(s *runspec.Spec) { s.Stack.TerragruntVersion = version })
	}
	f.expect(needs("9.2.0"), runspec.Failed, "cannot install terragrunt 9.2.0")
	named := needs("9.1.0")
	f.succeed(named)
	contains(t, f.log(named), "downloading terragrunt 9.1.0", "using terragrunt 9.1.0")
}
