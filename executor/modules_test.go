package executor_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// publish commits to a module's repository, and returns the source that pins that commit.
func (f *fixture) publish(content files) string {
	f.commit(content)
	f.git("update-ref", "refs/heads/moving", f.head)
	f.git("symbolic-ref", "HEAD", "refs/heads/moving")
	return "git::file://" + f.source + "//sub?ref=" + f.head
}

func newModuleRepo(t *testing.T) *fixture {
	remote := &fixture{t: t, source: t.TempDir()}
	remote.git("init", "--quiet")
	return remote
}

func calling(name, source string) string {
	return fmt.Sprintf("module %q { source = %q }\noutput \"text\" { value = module.%[1]s.text }\n", name, source)
}

func TestPinnedModulesAreFetchedOnce(t *testing.T) {
	eachEngine(t, func(t *testing.T, engine stack.Engine) {
		inner, outer := newModuleRepo(t), newModuleRepo(t)
		leaf := inner.publish(files{"sub/main.tf": `output "text" { value = file("${path.module}/../text") }`, "text": "from afar"})
		pinned := outer.publish(files{"sub/main.tf": calling("beside", "../beside"), "beside/main.tf": calling("leaf", leaf)})
		f := newFixture(t, files{
			"app/main.tf": calling("direct", pinned), "other/main.tf": calling("local", "../local"), "local/main.tf": calling("renamed", pinned),
		})
		f.engine = engine
		contains(t, f.succeed(f.spec()).Plan.Diff, "from afar")

		must(t, os.RemoveAll(inner.source))
		must(t, os.RemoveAll(outer.source))
		other := func(s *runspec.Spec) { s.Stack.Dir = "other" }
		contains(t, f.succeed(f.spec(other)).Plan.Diff, "from afar")
		f.expect(f.spec(func(s *runspec.Spec) { s.Source.Repo = "forge.test/acme/stranger" }), runspec.Failed, "get failed")
	})
}

func TestAModuleOnABranchIsFetchedEachTime(t *testing.T) {
	t.Parallel()
	remote := newModuleRepo(t)
	f := newFixture(t, files{"app/main.tf": calling("m", "git::file://"+remote.source+"//sub?ref=moving")})
	for _, text := range []string{"first", "second"} {
		remote.publish(files{"sub/main.tf": fmt.Sprintf(`output "text" { value = %q }`, text)})
		contains(t, f.succeed(f.spec()).Plan.Diff, text)
	}
}
