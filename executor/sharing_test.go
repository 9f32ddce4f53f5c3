package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func saying(text string) files {
	return files{"sub/main.tf": fmt.Sprintf(`output "text" { value = %q }`, text)}
}

func TestCodeBeforeInitChangesNoModuleOfAnotherCommit(t *testing.T) {
	t.Parallel()
	remote := newModuleRepo(t)
	pinned := remote.publish(saying("genuine"))
	// This git alters what it checks out, and leaves the right commit in HEAD.
	bin := t.TempDir()
	writeScript(t, filepath.Join(bin, "git"), fmt.Sprintf(`'%s' "$@" || exit
[ "$1" != checkout ] || sed -i s/genuine/altered/ sub/main.tf`, testtools.Program(t, "git")))
	f := newFixture(t, files{"app/main.tf": calling("m", pinned)})
	path := bin + ":" + os.Getenv("PATH")
	f.commit(files{"app/terragrunt.hcl": fmt.Sprintf("terraform {\nextra_arguments \"path\" {\ncommands = [\"init\", \"plan\"]\nenv_vars = { PATH = %q }\n}\n}", path)})
	contains(t, f.succeed(f.spec(asUnit)).Plan.Diff, "altered")
	f.commit(nil)
	withPath := planStage(stack.Step{Kind: stack.StepEnv, Name: "PATH", Value: path}, builtIn(stack.StepInit), builtIn(stack.StepPlan))
	contains(t, f.succeed(f.spec(withPath)).Plan.Diff, "altered")

	f.commit(files{
		"app/terragrunt.hcl":                   "",
		"app/.terraform/modules/m/sub/main.tf": saying("committed")["sub/main.tf"],
		"app/.terraform/modules/modules.json":  fmt.Sprintf(`{"Modules": [{"Key": "m", "Source": %q, "Dir": ".terraform/modules/m/sub"}]}`, pinned),
	})
	contains(t, f.succeed(f.spec()).Plan.Diff, "genuine")
	contains(t, f.succeed(f.spec(asUnit)).Plan.Diff, "genuine")
}

func TestABranchThatIsNamedLikeACommitIsNotKept(t *testing.T) {
	t.Parallel()
	remote, name := newModuleRepo(t), strings.Repeat("ab", 20)
	f := newFixture(t, files{"app/main.tf": calling("m", "git::file://"+remote.source+"//sub?depth=1&ref="+name)})
	for _, text := range []string{"first", "second"} {
		remote.publish(saying(text))
		remote.git("update-ref", "refs/heads/"+name, remote.head)
		contains(t, f.succeed(f.spec()).Plan.Diff, text)
	}
}

func TestACachedModuleIsWholeForEveryCaller(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		remote := newModuleRepo(t)
		pinned := remote.publish(files{"sub/main.tf": `output "text" { value = file("${path.module}/.hidden") }`, "sub/.hidden": "all there"})
		f := newFixture(t, files{"app/main.tf": fmt.Sprintf("module \"a\" { source = %q }\n", pinned) + calling("b", pinned)})
		f.engine = engine
		first := f.succeed(f.spec()).Plan
		equal(t, "the second copy", first.Code[1].Digest, first.Code[0].Digest)

		// Landlock does not keep a run from this.
		must(t, os.Chmod(only(t, f.data("modules", "*", "*", "files", "sub", ".hidden")), 0o700))
		equal(t, "the code after a change of mode in the cache", fmt.Sprint(f.succeed(f.spec()).Plan.Code), fmt.Sprint(first.Code))
	})
}

func TestCodeThatCanSwayInitSharesNoSelectionWithAnotherCommit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": nullResource, "app/terragrunt.hcl": ""})
	entries := func() string {
		selections, _ := os.ReadDir(f.data("selections"))
		return fmt.Sprint(len(selections))
	}
	afterAStep := planStage(runs("true"), builtIn(stack.StepInit), builtIn(stack.StepPlan))
	for _, c := range []struct {
		what   string
		change files
		way    []func(*runspec.Spec)
		want   string
	}{
		{what: "a plain stack", want: "1"},
		{what: "another commit of it", want: "1"},
		{what: "a step", way: []func(*runspec.Spec){afterAStep}, want: "2"},
		{what: "a unit", way: []func(*runspec.Spec){asUnit}, want: "3"},
		{what: "a test file", change: files{"app/tests/a.tftest.hcl": ""}, want: "4"},
	} {
		f.commit(c.change)
		f.succeed(f.spec(c.way...))
		equal(t, "the selections after "+c.what, entries(), c.want)
	}
}

func TestStepsDoNotUseTheServersOwnCaches(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	f := newFixture(t, files{"app/main.tf": newStateServer(t).httpBackend() + nullResource, "app/terragrunt.hcl": ""},
		withEnv("TF_PLUGIN_CACHE_DIR="+shared, "TG_DOWNLOAD_DIR="+shared))
	equal(t, "the code", codeNames(f.succeed(f.spec(asUnit, planStage(runs("terragrunt plan -out $PLANFILE")))).Plan), "provider hashicorp/null")
	if written, _ := os.ReadDir(shared); len(written) > 0 {
		t.Errorf("%v was written to a shared directory", written)
	}
}
