package executor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

func namedHook(name, command string, generates ...string) stack.Hook {
	return stack.Hook{Name: name, Script: stack.Script{Command: command}, Generates: generates}
}

func (f *fixture) hooks(phase runspec.Op, hooks ...stack.Hook) runspec.Spec {
	return f.spec(func(s *runspec.Spec) {
		s.Op, s.HookPhase, s.Hooks, s.State, s.Stack = runspec.RunHooks, phase, hooks, "", stack.Definition{Name: "before"}
		s.StepVars = []stack.Setting{{Name: "HEAD_BRANCH_NAME", Value: "$(echo x);y"}}
	})
}

func TestHooksRunInOrderAtTheRoot(t *testing.T) {
	t.Parallel()
	role := func(value string) []stack.Setting { return []stack.Setting{{Name: "ROLE", Value: value}} }
	f := newFixture(t, files{"app/main.tf": oneResource}, func(c *executor.Config) {
		c.EnvSets = []executor.EnvSet{
			{Phases: []runspec.Op{runspec.Plan}, Values: role("reader")},
			{Phases: []runspec.Op{runspec.Apply}, Values: role("writer")},
			{Stacks: []string{"**"}, Values: role("a stack's")},
		}
	})
	lenient := namedHook("lint", "exit 4")
	lenient.MayFail = true
	for phase, role := range map[runspec.Op]string{runspec.Plan: "reader", runspec.Apply: "writer"} {
		spec := f.hooks(phase, namedHook("first", `ls "$DIR/app" > seen`), lenient, namedHook("last", `echo "$(cat seen) $ROLE $HEAD_BRANCH_NAME"`))
		contains(t, strings.Join(f.succeed(spec).Warnings, "\n"), `The hook "lint" failed`)
		contains(t, f.log(spec), "main.tf "+role+" $(echo x);y")
		equal(t, "the working directory's presence", exists(f.data("runs", spec.ID, "work")), false)
	}

	failing := f.hooks(runspec.Plan, namedHook("check", "echo why; exit 3"), namedHook("never", "true"))
	contains(t, f.expect(failing, runspec.Failed, `the hook "check" failed`, "3").Error, "why")
	lacks(t, f.log(failing), "never")
	f.expect(f.hooks(runspec.Recover), runspec.Failed, "not a phase")
}

func TestOnlyAPlansHooksAreRepeatedAfterACrash(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"README": ""}, withSupervisorPID)
	for phase, want := range map[runspec.Op]string{runspec.Plan: "ran\nran\n", runspec.Apply: "ran\n"} {
		count := filepath.Join(t.TempDir(), "count")
		<-f.start(f.hooks(phase, namedHook("crash", fmt.Sprintf("echo ran >> '%s'; kill -9 $SUPERVISOR_PID", count))))
		equal(t, string(phase), read(t, count), want)
	}
}

func TestWhatHooksGenerate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{".gitignore": "*.yaml\n", "same.tf": "1", "changed.tf": "2", "gone.tf": "3"})
	spec := f.hooks(runspec.Plan, namedHook("generate", `
		mkdir -p new/.git new/.terraform && touch new/.git/a.tf new/.terraform/a.tf .git/a.tf other.txt
		printf a > sluice.yaml; printf b > changed.tf; printf c > new/run.tf; chmod +x new/run.tf; rm gone.tf
		ln -s same.tf link.tf; ln -s new linked; mkfifo pipe.tf`, "sluice.yaml", "**/*.tf"))
	f.succeed(spec)
	generated, err := f.Generated(t.Context(), spec.ID)
	must(t, err)
	var got []string
	for _, file := range generated {
		got = append(got, fmt.Sprintf("%s=%s,%t,%t", file.Path, file.Content, file.Executable, file.Removed))
	}
	equal(t, "what was generated", strings.Join(got, " "), "gone.tf=,false,true changed.tf=b,false,false new/run.tf=c,true,false sluice.yaml=a,false,false")
	must(t, f.DropGenerated(t.Context(), spec.ID))
	_, err = f.Generated(t.Context(), spec.ID)
	equal(t, "that it is gone", os.IsNotExist(err), true)

	f.expect(f.hooks(runspec.Plan, namedHook("huge", "head -c 34000000 /dev/zero > big", "big")), runspec.Failed, "narrow their generates")
}
