package impact_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/repo/impact"
)

type files = gittest.Files

const (
	yaml    = config.Filename
	code    = "resource \"terraform_data\" \"x\" {}\n"
	edited  = code + "# edited\n"
	deleted = gittest.Deleted
	partial = "terraform {\n  backend \"s3\" {\n    bucket = \"b\"\n  }\n}\n"
)

func s3(key string) string {
	return strings.Replace(partial, "  }", fmt.Sprintf("    key = %q\n  }", key), 1)
}

func calls(source string) string { return fmt.Sprintf("module \"m\" {\n  source = %q\n}\n", source) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// pull is a repository with a branch "pull" that is proposed for main.
type pull struct {
	t        *testing.T
	checkout *gittest.Checkout
	repo     *git.Repo
	analyzer *impact.Analyzer

	base, head string
}

func open(t *testing.T, base, change files, pins ...config.Pin) *pull {
	t.Helper()
	p := &pull{t: t, checkout: gittest.New(t), analyzer: impact.NewAnalyzer(pins)}
	p.base = p.checkout.Commit(base)
	p.checkout.Git("checkout", "-b", "pull")
	p.head = p.checkout.Commit(change)
	var err error
	p.repo, err = git.Open(t.Context(), p.checkout.Dir)
	check(t, err)
	return p
}

func (p *pull) push(change files) {
	p.checkout.Git("checkout", "pull")
	p.head = p.checkout.Commit(change)
}

func (p *pull) moveBase(change files) {
	p.checkout.Git("checkout", "main")
	p.base = p.checkout.Commit(change)
}

func (p *pull) change() impact.Change {
	p.t.Helper()
	merge, err := p.repo.Merge(p.t.Context(), p.base, p.head)
	check(p.t, err)
	return impact.Change{Repo: "example.com/acme/infra", Base: p.base, Changed: merge, Result: merge, Trusted: p.base, DefaultBranch: "main"}
}

// merged returns the change after its merge and one more commit.
func (p *pull) merged(later files) impact.Change {
	change := p.change()
	p.checkout.Git("checkout", "--detach", change.Changed)
	change.Result = p.checkout.Commit(later)
	change.Trusted = change.Result
	return change
}

func (p *pull) analyze(change impact.Change) *impact.Report {
	p.t.Helper()
	report, err := p.analyzer.Analyze(p.t.Context(), p.repo, change)
	check(p.t, err)
	return report
}

func (p *pull) report() *impact.Report { return p.analyze(p.change()) }

func find(t *testing.T, report *impact.Report, name string) impact.Stack {
	t.Helper()
	for _, s := range report.Stacks {
		if s.Name == name {
			return s
		}
	}
	t.Fatalf("no stack %q in %q", name, selection(report))
	return impact.Stack{}
}

// selection spells a report: "+" marks a new address and "-" a removed stack.
func selection(report *impact.Report) string {
	var parts []string
	for _, s := range report.Stacks {
		part := s.Name
		if s.Removed {
			part = "-" + part
		} else if !s.OnBase {
			part = "+" + part
		}
		if len(s.Because) > 0 {
			part += fmt.Sprint(s.Because)
		}
		parts = append(parts, part)
	}
	if len(report.Unclaimed) > 0 {
		parts = append(parts, fmt.Sprint("unclaimed", report.Unclaimed))
	}
	return strings.Join(parts, " ")
}

const twins = "stacks:\n- {dir: a, name: eu, backend_config: {key: eu}, vars: {region: eu}}\n- {dir: a, name: us, backend_config: {key: us}, vars: {region: us}}\n"

func TestSelection(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		base, change files
		want         string
	}{
		"an empty change": {files{"a/x.tf": code}, nil, "a"},
		"a module of a module": {
			files{yaml: "stacks: [{dir: a}]", "a/x.tf": calls("../m"), "b/x.tf": code, "m/x.tf": calls("../n"), "n/x.tf": code},
			files{"n/x.tf": edited}, "a[n/x.tf] b",
		},
		"an auto-loaded var file": {files{"a/x.tf": code}, files{"a/x.auto.tfvars.json": "{}"}, "a[a/x.auto.tfvars.json]"},
		"a shared var file": {
			files{yaml: "stacks: [{dir: e/a, var_files: [../all.tfvars]}]", "e/a/x.tf": code, "e/b/x.tf": code, "e/all.tfvars": ""},
			files{"e/all.tfvars": "a = 1"}, "e/a[e/all.tfvars] e/b",
		},
		"prose and strays":    {files{"a/x.tf": code}, files{"a/README.md": "", "run.sh": ""}, "a unclaimed[a/README.md run.sh]"},
		"a deleted file":      {files{"a/x.tf": code, "a/y.tf": ""}, files{"a/y.tf": deleted}, "a[a/y.tf]"},
		"a deleted module":    {files{"a/x.tf": calls("../m"), "m/x.tf": code}, files{"m": deleted}, "a[m/x.tf]"},
		"a deleted directory": {files{"a/x.tf": code, "b/x.tf": code}, files{"a": deleted}, "-a[a/x.tf] b"},
		"a new stack":         {nil, files{"a/x.tf": code}, "+a[a/x.tf]"},
		"a move with its state": {
			files{"a/x.tf": s3("k")}, files{"a": deleted, "b/x.tf": s3("k")}, "+b[a/x.tf b/x.tf]",
		},
		"a move without it": {files{"a/x.tf": code}, files{"a": deleted, "b/x.tf": code}, "-a[a/x.tf] +b[b/x.tf]"},
		"a rename":          {files{"a/x.tf": code}, files{yaml: "stacks: [{dir: a, name: n}]"}, "n[sluice.yaml]"},
		"a name given to another stack": {
			files{yaml: "stacks: [{dir: a, name: n}]", "a/x.tf": code},
			files{yaml: "stacks: [{dir: b, name: n}]", "a": deleted, "b/x.tf": code}, "-a[a/x.tf] +n[b/x.tf sluice.yaml]",
		},
		"a stack turned module": {files{"a/x.tf": code, "b/x.tf": code}, files{"b/x.tf": calls("../a")}, "-a[b/x.tf] b[b/x.tf]"},
		"a changed definition": {
			files{"a/x.tf": code, "b/x.tf": code}, files{yaml: "stacks: [{dir: a, vars: {n: 1}}]"}, "a[sluice.yaml] b",
		},
		"guards and autoplan only": {
			files{"x.tf": code}, files{yaml: "automerge: true\ndefaults: {apply_requires: [], autoplan: false}"}, ". unclaimed[sluice.yaml]",
		},
		"one workspace for another": {
			files{yaml: "stacks: [{dir: a, workspaces: [x, y]}]", "a/x.tf": code},
			files{yaml: "stacks: [{dir: a, workspaces: [x, z]}]"}, "a:x -a:y[sluice.yaml] +a:z[sluice.yaml]",
		},
		"one of two at an address": {
			files{yaml: twins, "a/x.tf": partial}, files{yaml: strings.Replace(twins, "region: us", "region: ca", 1)}, "eu us[sluice.yaml]",
		},
		"one of two replaced": {
			files{yaml: twins, "a/x.tf": partial}, files{yaml: strings.ReplaceAll(twins, "us", "ap")}, "ap[sluice.yaml] eu -us[sluice.yaml]",
		},
		"hiding by ignore": {
			files{"a/x.tf": code, "b/x.tf": code}, files{yaml: "ignore: [a, b]", "a/x.tf": edited}, "a[a/x.tf] b unclaimed[sluice.yaml]",
		},
		"hiding a new file by ignore": {
			files{"a/x.tf": code}, files{yaml: "ignore: ['**/*.sh']", "a/run.sh": ""}, "a[a/run.sh] unclaimed[sluice.yaml]",
		},
		"hiding by dropping watch": {
			files{yaml: "stacks: [{dir: a, watch: [../bin/*]}]", "a/x.tf": code}, files{yaml: deleted, "bin/new": ""}, "a[bin/new] unclaimed[sluice.yaml]",
		},
		"hiding by dropping the entry": {
			files{yaml: "stacks: [{dir: modules/a, name: n}]", "modules/a/x.tf": code},
			files{yaml: "", "modules/a/x.tf": edited}, "n[modules/a/x.tf] unclaimed[sluice.yaml]",
		},
		"a base config that is broken": {
			files{yaml: "stack: []", "a/x.tf": code, "b/x.tf": code}, files{yaml: "stacks: [{dir: a, name: n}]", "a/x.tf": edited}, "b n[a/x.tf] unclaimed[sluice.yaml]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t, c.base, c.change)
			unmerged := p.report()
			equal(t, selection(unmerged), c.want)

			// A merge alters neither what is selected nor what the plans rest on.
			merged := p.analyze(p.merged(files{"CHANGELOG.md": ""}))
			equal(t, selection(merged), c.want)
			for i, s := range merged.Stacks {
				equal(t, [2]string{s.Inputs, s.OwnChanges}, [2]string{unmerged.Stacks[i].Inputs, unmerged.Stacks[i].OwnChanges})
			}
		})
	}
}

func TestAfterAMergeStacksComeFromTheTip(t *testing.T) {
	t.Parallel()
	p := open(t, files{"a/x.tf": code, "b/x.tf": code, "c/x.tf": code, "d/x.tf": code}, files{"a/x.tf": edited, "b/x.tf": edited})
	before := find(t, p.report(), "a")
	report := p.analyze(p.merged(files{yaml: "defaults: {version: 1.9.8}", "b": deleted, "c": deleted, "d/x.tf": edited, "e/x.tf": code}))
	equal(t, selection(report), "a[a/x.tf] -b[b/x.tf] d +e")
	after := find(t, report, "a")
	equal(t, after.Version, "1.9.8")
	equal(t, after.OwnChanges, before.OwnChanges)
	equal(t, after.Inputs == before.Inputs, false)
}

func TestStacksThatShareAnAddressKeepTheirOwnState(t *testing.T) {
	t.Parallel()
	report := open(t, files{yaml: twins, "a/x.tf": partial}, files{"a/y.tf": code}).report()
	eu, us := find(t, report, "eu"), find(t, report, "us")
	if eu.Declared == us.Declared || eu.Inputs == us.Inputs {
		t.Errorf("they are not told apart:\n%+v\n%+v", eu, us)
	}
	equal(t, []string{eu.TrustedName, us.TrustedName}, []string{"eu", "us"})

	swapped := strings.NewReplacer("name: eu", "name: us", "name: us", "name: eu").Replace(twins)
	equal(t, find(t, open(t, files{yaml: twins, "a/x.tf": partial}, files{yaml: swapped}).report(), "eu").TrustedName, "us")
}

func TestWhatChangesTheHashes(t *testing.T) {
	t.Parallel()
	const lines = "# 1\n# 2\n# 3\n# 4\n# 5\n"
	configWith := func(a, b string) string {
		return "stacks:\n- dir: a\n  vars:\n    n: 1\n  # a\n  " + a + "\n# b\n- dir: b\n  " + b + "\n"
	}
	base := files{
		yaml: configWith("watch: [../bin]", "name: b"), "a/x.tf": lines + calls("../m"), "m/x.tf": code, "b/x.tf": code, "bin/run": "", "stray": "",
	}
	const neither, inputs, both = "", "inputs", "inputs own"
	for name, c := range map[string]struct {
		push, move files
		want       string
	}{
		"a push to another stack":      {push: files{"b/x.tf": edited, "c/x.tf": code}, want: neither},
		"a push to another's entry":    {push: files{yaml: configWith("watch: [../bin]", "version: 1.9.8")}, want: neither},
		"a push of Markdown":           {push: files{"a/README.md": "", "README.md": "", "bin/README.md": ""}, want: neither},
		"the base moves elsewhere":     {move: files{"b/x.tf": edited, "stray": "2", yaml: configWith("watch: [../bin]", "lock: on_apply")}, want: neither},
		"the base edits its module":    {move: files{"m/x.tf": edited}, want: inputs},
		"the base edits the same file": {move: files{"a/x.tf": lines + calls("../m") + code}, want: inputs},
		"the base redefines it":        {move: files{yaml: strings.Replace(base[yaml], "n: 1", "n: 2", 1)}, want: inputs},
		"a push to its module":         {push: files{"m/x.tf": edited}, want: both},
		"a push to its definition":     {push: files{yaml: strings.Replace(base[yaml], "n: 1", "n: 2", 1)}, want: both},
		"a push to an unclaimed file":  {push: files{"stray": "2"}, want: both},
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t, base, files{"a/x.tf": "# 0\n" + base["a/x.tf"]})
			before := find(t, p.report(), "a")
			p.push(c.push)
			p.moveBase(c.move)
			after := find(t, p.report(), "a")
			var changed []string
			if after.Inputs != before.Inputs {
				changed = append(changed, "inputs")
			}
			if after.OwnChanges != before.OwnChanges {
				changed = append(changed, "own")
			}
			equal(t, strings.Join(changed, " "), c.want)
		})
	}

	t.Run("a push to a file that only the base watches", func(t *testing.T) {
		p := open(t, base, files{yaml: configWith("watch: []", "name: b"), "bin/run": "1"})
		before := find(t, p.report(), "a")
		p.push(files{"bin/run": "2"})
		equal(t, find(t, p.report(), "a").Inputs == before.Inputs, false)
	})
}

func TestBrokenConfig(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		change files
		want   string
	}{
		{files{yaml: "\nstack: []"}, `sluice.yaml:2: unknown key "stack"; did you mean "stacks"?`},
		{files{"sluice.yml": ""}, "sluice.yml: Sluice reads only sluice.yaml; rename the file"},
		{files{yaml: gittest.Link("a/x.tf")}, "sluice.yaml: it must be a regular file, not a link"},
		{files{yaml: "stacks: [{dir: a}, {dir: a}]"}, `sluice.yaml:1: two stacks are named "a" (a and a); give each its own name`},
	} {
		p := open(t, files{"a/x.tf": code}, c.change)
		_, err := p.analyzer.Analyze(t.Context(), p.repo, p.change())
		if _, ok := errors.AsType[*config.Error](err); !ok || err.Error() != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}

		p.base = p.head
		p.push(files{yaml: deleted, "sluice.yml": deleted, "a/x.tf": edited})
		mended := p.report()
		equal(t, find(t, mended, "a").Because, []string{"a/x.tf"})
		equal(t, mended.Warnings, []string{"The base's config cannot be read, so stacks are selected under the new one alone: " + c.want})
		equal(t, mended.GuardsError, c.want)
		equal(t, mended.Policy.Summary, true)
	}
}

func TestWarningsAndErrorsStandWhereTheyBelong(t *testing.T) {
	t.Parallel()
	report := open(t,
		files{yaml: "stacks: [{dir: gone}, {dir: left, version: 1.9.8, autoplan: false}]", "gone/x.tf": code, "left/x.tf": code, "moved/x.tf": s3("old"), "broken/x.tf": s3("b")},
		files{yaml: "ignore: [left]\nstacks: [{dir: gone}]", "gone": deleted, "moved/x.tf": s3("new"), "broken/x.tf": "}"},
	).report()
	equal(t, report.Warnings, []string{`sluice.yaml:2: dir "gone" matches no stack`})
	equal(t, find(t, report, "left").Version, "1.9.8")
	equal(t, find(t, report, "left").Warnings, []string{"The new sluice.yaml leaves this stack out. Its code is still there, so it keeps the base's definition until the merge."})
	equal(t, find(t, report, "moved").Warnings, []string{"This change points the stack at another state. Sluice does not migrate the old one."})
	equal(t, find(t, report, "broken").Error, "broken/x.tf:1: Argument or block definition required")
}

func TestAnalyzeIsSharedAndSafeAtOnce(t *testing.T) {
	t.Parallel()
	p := open(t, files{"a/x.tf": code}, files{"a/x.tf": edited})
	change := p.change()
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			if report, err := p.analyzer.Analyze(t.Context(), p.repo, change); err != nil || selection(report) != "a[a/x.tf]" {
				t.Errorf("got %+v, %v", report, err)
			}
		})
	}
	callers.Wait()
	first, second := p.analyze(change), p.analyze(change)
	equal(t, first == second, true)

	change.Trusted = "main"
	_, err := p.analyzer.Analyze(t.Context(), p.repo, change)
	equal(t, fmt.Sprint(err), `"main" is not a full commit id`)
}
