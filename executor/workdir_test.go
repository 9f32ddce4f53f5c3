package executor_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/testing/testtools"
)

const fullCopy = "using a full copy"

// withModesEnforced lets root have links although cgo, as under the race
// detector, keeps the supervisor from giving up its right to write anything.
func withModesEnforced(t *testing.T) func(*executor.Config) {
	return func(c *executor.Config) {
		info, _ := debug.ReadBuildInfo()
		if os.Geteuid() == 0 && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
			wrapper := []string{testtools.Program(t, "setpriv"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"}
			c.Supervisor = append(wrapper, c.Supervisor...)
		}
	}
}

func (f *fixture) linkedPlan(spec runspec.Spec) runspec.Result {
	f.t.Helper()
	f.linking.Do(func() { f.restart(withModesEnforced(f.t)) })
	result := f.succeed(spec)
	lacks(f.t, f.log(spec), "root can write read-only files")
	return result
}

func (f *fixture) inCheckout(plan runspec.Spec, name string) string {
	return f.data("runs", plan.ID, "work", "repo", name)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

func TestAPlansWriteReachesNeitherItsNeighbourNorTheTree(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{"app/main.tf": oneResource, "other/main.tf": oneResource, "shared/note": "committed"},
		withWrapper(t, `case "$1 $PWD" in "plan "*/app) printf written >../shared/note || exit 1; esac`))
	neighbour, writer := f.spec(func(s *runspec.Spec) { s.Stack.Dir = "other" }), f.spec()
	f.linkedPlan(neighbour)
	f.succeed(writer)
	contains(t, f.log(writer), fullCopy, "made again")
	equal(t, "the writer's file", read(t, f.inCheckout(writer, "shared/note")), "written")
	equal(t, "the neighbour's link to the tree", isLink(f.inCheckout(neighbour, "shared")), true)
	equal(t, "the neighbour's file", read(t, f.inCheckout(neighbour, "shared/note")), "committed")
}

func TestAnApplyWritesAnywhereAndFindsWhatItsPlanWrote(t *testing.T) {
	t.Parallel()
	command := `cd "$(git rev-parse --show-toplevel)" && git diff-index --quiet HEAD && cat app/planned >shared/note`
	f := newFixture(t, files{"app/main.tf": provisioned(command), "shared/note": "committed"},
		withWrapper(t, `if [ "$1" = plan ]; then git log -1 --format=%H >planned || exit 1; fi`))
	plan, neighbour := f.spec(), f.spec()
	f.linkedPlan(plan)
	f.succeed(neighbour)
	lacks(t, f.log(plan), fullCopy)
	f.succeed(f.applyOf(plan))
	equal(t, "the applied file", read(t, f.inCheckout(plan, "shared/note")), f.head+"\n")
	equal(t, "the neighbour's file", read(t, f.inCheckout(neighbour, "shared/note")), "committed")
}

func TestTenTimesTheStacksKeepAtMostThirteenTimesTheFiles(t *testing.T) {
	t.Parallel()
	kept := map[int]int{}
	for _, stacks := range []int{40, 400} {
		// The plan reads a sibling in a way that no survey sees, and the apply finds the whole commit.
		whole := `cd "$(git rev-parse --show-toplevel)" && git diff-index --quiet HEAD && test -z "$(find . -maxdepth 2 -type l)"`
		content := files{"stacks/app/main.tf": provisioned(whole)}
		for i := range stacks - 1 {
			content[fmt.Sprintf("stacks/s%d/main.tf", i)] = oneResource
		}
		f := newFixture(t, content, withWrapper(t, `if [ "$1" = plan ]; then grep -q terraform_data ../s7/main.tf || exit 1; fi`))
		plan := f.spec(func(s *runspec.Spec) { s.Stack.Dir = "stacks/app" })
		f.linkedPlan(plan)
		lacks(t, f.log(plan), fullCopy)
		must(t, filepath.WalkDir(f.data("runs", plan.ID), func(_ string, _ fs.DirEntry, err error) error {
			kept[stacks] += stacks // The plan of each other stack keeps as many.
			return err
		}))
		f.succeed(f.applyOf(plan))
	}
	t.Logf("files and links, by stacks: %v", kept)
	if kept[400] > 13*kept[40] {
		t.Errorf("400 plans keep %d files and links, and 40 keep %d", kept[400], kept[40])
	}
}

func TestALinkThatAPlanRemovesStaysRemoved(t *testing.T) {
	t.Parallel()
	content := files{"app/main.tf": oneResource}
	for i := range 40 {
		content[fmt.Sprint("note", i)] = "committed"
	}
	f := newFixture(t, content, withWrapper(t, `if [ "$1" = plan ]; then rm ../note7 || exit 1; fi`))
	plan := f.spec()
	f.linkedPlan(plan)
	f.succeed(f.applyOf(plan))
	equal(t, "the removed file", exists(f.inCheckout(plan, "note7")), false)
	equal(t, "another file", read(t, f.inCheckout(plan, "note8")), "committed")
}

func TestLinksDoNotChangeAPlan(t *testing.T) {
	t.Parallel()
	f := newFixture(t, files{
		"app/main.tf":        "variable \"v\" { default = \"\" }\nmodule \"m\" { source = \"../modules/m\" }\n" + `output "o" { value = [module.m.o, file("../far/../data/a")] }`,
		"modules/m/main.tf":  `output "o" { value = fileset("${path.module}/../../data", "**") }`,
		"modules/unused/doc": "", "data/a": "one", "data/deep/b": "two", "far/c": "",
	})
	linked, full := f.spec(), f.spec(withVar("v", ".."))
	got := f.linkedPlan(linked).Plan
	equal(t, "the digest", got.Digest, f.succeed(full).Plan.Digest)
	contains(t, got.Diff, "deep/b")
	contains(t, f.log(full), fullCopy)
	for name, want := range map[string]bool{"modules/unused": true, "far/c": true, "far": false, "data": false, "modules/m": false} {
		equal(t, "the link at "+name, isLink(f.inCheckout(linked, name)), want)
	}
}

func TestAStackThatMayReachAnyFileGetsAFullCopy(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]files{
		"variable": {"app/more.tf": `variable "v" { default = "../shared" }`},
		"dirname":  {"app/more.tf": `output "o" { value = fileset(dirname(path.cwd), "shared/*") }`},
		"root":     {"app/more.tf": `output "o" { value = fileset("${path.module}/..", "shared/*") }`},
		"symlink":  {"app/note": "-> ../shared/note"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			content["app/main.tf"], content["shared/note"] = oneResource, ""
			f := newFixture(t, content)
			plan := f.spec()
			f.succeed(plan)
			contains(t, f.log(plan), fullCopy)
			equal(t, "the link", isLink(filepath.Dir(f.inCheckout(plan, "shared/note"))), false)
		})
	}
}
