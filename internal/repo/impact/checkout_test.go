package impact_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

// vendoring is a repository with a submodule at vendor/lib.
type vendoring struct {
	*testing.T
	top, lib forgetest.Repo
	remote   vcs.Remote
	mirror   *git.Repo
	tip      string
}

func newVendoring(t *testing.T, lib, top forgetest.Files) *vendoring {
	world, err := forgetest.NewGitHub(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, world.Close()) })
	v := &vendoring{T: t, remote: vcs.Remote{URL: world.Account().URL + "/acme/infra.git"}}
	v.lib, err = world.NewRepo(t.Context(), forgetest.RepoOptions{Name: "lib", Public: true, Files: lib})
	check(t, err)
	v.top, err = world.NewRepo(t.Context(), forgetest.RepoOptions{Name: "infra", Public: true, Files: top})
	check(t, err)
	v.mirror, err = git.OpenMirror(t.Context(), filepath.Join(t.TempDir(), "infra.git"))
	check(t, err)
	v.commit(forgetest.Files{".gitmodules": "[submodule \"lib\"]\npath = vendor/lib\nurl = ../lib.git\n", "vendor/lib": forgetest.Submodule(v.pushLib(nil))})
	return v
}

func (v *vendoring) pushLib(change forgetest.Files) string {
	commit, err := v.lib.Push(v.Context(), "main", change)
	check(v.T, err)
	return commit
}

func (v *vendoring) commit(change forgetest.Files) {
	_, err := v.top.Push(v.Context(), "main", change)
	check(v.T, err)
	tips, err := v.mirror.Fetch(v.Context(), v.remote, "refs/heads/main")
	check(v.T, err)
	v.tip, err = git.NewFetcher().Complete(v.Context(), v.mirror, tips[0], git.Origin{
		Remote: func(context.Context) (vcs.Remote, error) { return v.remote, nil },
		Access: func(context.Context, url.URL) (git.Access, error) { return git.Access{}, nil },
	})
	check(v.T, err)
}

func (v *vendoring) analyze(change forgetest.Files) (*impact.Report, error) {
	base := v.tip
	v.commit(change)
	pins := []config.Pin{{Repos: []string{"infra"}, StepsFrom: config.FromPullRequest}}
	return impact.NewAnalyzer(pins).Analyze(v.Context(), v.mirror, impact.Change{Repo: "infra", Base: base, Trusted: base, Changed: v.tip, Result: v.tip})
}

func (v *vendoring) report(change forgetest.Files) *impact.Report {
	v.Helper()
	report, err := v.analyze(change)
	check(v.T, err)
	return report
}

func unfetched(report *impact.Report) (names []string) {
	for _, s := range report.Stacks {
		if strings.Contains(s.Error, "cannot be fetched") {
			names = append(names, s.Name)
		}
	}
	return names
}

var unpushed = forgetest.Submodule(strings.Repeat("1", 40))

func TestDiscoverySeesIntoSubmodules(t *testing.T) {
	t.Parallel()
	v := newVendoring(t,
		forgetest.Files{"m/x.tf": calls("../../../modules/ours"), "data.json": "{}", "demo/x.tf": s3("demo"), "named/x.tf": s3("named")},
		forgetest.Files{
			"call/x.tf": s3("call") + calls("../vendor/lib/m"), "set/x.tf": s3("set") + evaluates(`fileset("../vendor/lib", "*.json")`),
			"other/x.tf": s3("other"), "modules/ours/x.tf": evaluates("1"),
		})
	equal(t, selection(v.report(forgetest.Files{"modules/ours/x.tf": evaluates("2")})), "call[modules/ours/x.tf] other set")

	before := find(t, v.report(nil), "call")
	moved := v.pushLib(forgetest.Files{"unread.tfvars": "a = 1"})
	report := v.report(forgetest.Files{"vendor/lib": forgetest.Submodule(moved)})
	equal(t, selection(report), "call[vendor/lib] other set[vendor/lib]")
	equal(t, report.Unclaimed, nil)
	equal(t, find(t, report, "call").Submodules, []stack.Code{{Name: "submodule vendor/lib", Digest: moved}})
	equal(t, find(t, report, "other").Submodules, nil)
	equal(t, find(t, report, "call").Inputs != before.Inputs, true)

	equal(t, unfetched(v.report(forgetest.Files{"vendor/lib": unpushed})), []string{"call", "set"})
	report = v.report(forgetest.Files{"vendor/lib": forgetest.Submodule(moved), "sluice.yaml": "stacks: [{dir: vendor/lib/named}]"})
	equal(t, unfetched(report), nil)
	equal(t, find(t, report, "vendor/lib/named").Error, "")
}

func TestNoStackVanishesWithAMissingSubmodule(t *testing.T) {
	t.Parallel()
	for _, entry := range []string{"{dir: vendor/lib/named}", "{dir: app, tenants: ../vendor/lib/tenants/*.tfvars}", "{dir: '*', tenants: '../vendor/**/*.tfvars'}"} {
		v := newVendoring(t, forgetest.Files{"named/x.tf": s3("named"), "tenants/acme.tfvars": ""}, forgetest.Files{"app/x.tf": s3("app"), "sluice.yaml": "stacks: [" + entry + "]"})
		_, err := v.analyze(forgetest.Files{"vendor/lib": unpushed})
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(fmt.Sprint(err), "the submodule vendor/lib cannot be fetched") {
			t.Errorf("%s: got %v", entry, err)
		}
	}
	v := newVendoring(t, forgetest.Files{"root/x.tf": s3("root")}, forgetest.Files{"app": forgetest.Symlink("vendor/lib/root")})
	report := v.report(forgetest.Files{"vendor/lib": unpushed})
	equal(t, unfetched(report), []string{"app"})
	equal(t, find(t, report, "app").Removed, false)
}

func TestACommandCouldReadWhatIsMissingUnlessItIsIgnored(t *testing.T) {
	t.Parallel()
	const scripted = "workflows: {w: {plan: [{run: ./render}, init, plan]}}\nstacks: [{dir: scripted, workflow: w}]\n"
	v := newVendoring(t, forgetest.Files{"a": ""}, forgetest.Files{"plain/x.tf": s3("plain"), "scripted/x.tf": s3("scripted"), "sluice.yaml": scripted})
	equal(t, unfetched(v.report(forgetest.Files{"vendor/lib": unpushed})), []string{"scripted"})
	equal(t, unfetched(v.report(forgetest.Files{"sluice.yaml": scripted + "ignore: [vendor/lib]"})), nil)
	equal(t, unfetched(v.report(forgetest.Files{"sluice.yaml": "hooks: {prepare: [{run: ./render, generates: ['*.tfvars']}]}"})), []string{"plain", "scripted"})
}
