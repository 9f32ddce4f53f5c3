package impact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
)

func evaluates(expr string) string { return "output \"o\" {\n  value = " + expr + "\n}\n" }

func TestChangesAreMappedToTheStacksThatReadThem(t *testing.T) {
	t.Parallel()
	const perTenant = "stacks: [{dir: a, tenants: t/*.tfvars}]"
	tenants := files{yaml: perTenant, "a/x.tf": code, "a/t/x.tfvars": "", "a/t/y.tfvars": ""}
	for name, c := range map[string]struct {
		base, change files
		want         string
	}{
		"a deleted directory": {files{"a/x.tf": code, "a/y.tf": code}, files{"a": deleted}, "-a[a/x.tf a/y.tf]"},
		"a module of declared and discovered stacks": {
			files{yaml: "stacks: [{dir: a}]", "a/x.tf": calls("../m"), "b/x.tf": calls("../m"), "m/x.tf": calls("./n"), "m/n/x.tf": code},
			files{"m/n/x.tf": edited}, "a[m/n/x.tf] b[m/n/x.tf]",
		},
		"a policy read with file()": {
			files{"a/x.tf": evaluates(`file("../policies/p.json")`), "b/x.tf": code, "policies/p.json": "{}"},
			files{"policies/p.json": "[]"}, "a[policies/p.json] b",
		},
		"what the engine loads by itself": {
			files{"a/x.tf": code, "a/x.auto.tfvars.json": "{}", "b/x.tf": code},
			files{"a/x.auto.tfvars.json": `{"a": 1}`, "b/.terraform.lock.hcl": ""}, "a[a/x.auto.tfvars.json] b[b/.terraform.lock.hcl]",
		},
		"a var file in a parent with no code": {
			files{yaml: "defaults: {var_files: [../all.tfvars]}", "e/a/x.tf": code, "e/b/x.tf": code, "e/all.tfvars": ""},
			files{"e/all.tfvars": "a = 1"}, "e/a[e/all.tfvars] e/b[e/all.tfvars]",
		},
		"files join and leave a fileset": {
			files{"a/x.tf": evaluates(`fileset("../p", "*.json")`), "p/old.json": ""},
			files{"p/old.json": deleted, "p/new.json": "", "p/new.txt": ""}, "a[p/new.json p/old.json] unclaimed[p/new.txt]",
		},
		"a path that is wholly unknown": {files{"a/x.tf": evaluates("file(x.y.z)"), "f": ""}, files{"f": "1"}, "a[f]"},
		"an edited tenant":              {tenants, files{"a/t/x.tfvars": "n = 1"}, "a:x[a/t/x.tfvars] a:y"},
		"an added tenant":               {tenants, files{"a/t/z.tfvars": ""}, "a:x a:y +a:z[a/t/z.tfvars]"},
		"a deleted tenant":              {tenants, files{"a/t/x.tfvars": deleted}, "-a:x[a/t/x.tfvars] a:y"},
		"the tenants' code":             {tenants, files{"a/x.tf": edited}, "a:x[a/x.tf] a:y[a/x.tf]"},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, selection(open(t, c.base, c.change).report()), c.want)
		})
	}
}

func TestMoreChangesThanAForgeListsOnAPage(t *testing.T) {
	t.Parallel()
	base, change := files{}, files{}
	for i := range 150 {
		name := fmt.Sprintf("s%d/x.tf", i)
		base[name], change[name] = code, edited
	}
	report := open(t, base, change).report()
	equal(t, len(report.Stacks), len(base))
	for _, s := range report.Stacks {
		equal(t, s.Because, []string{s.Dir + "/x.tf"})
	}
}

func TestASubmoduleStandsForTheFilesInIt(t *testing.T) {
	t.Parallel()
	at := func(digit string) wholeTree {
		tree := wholeTree{"vendor/lib": {git.Submodule, strings.Repeat(digit, 40)}}
		tree.write("call/x.tf", calls("../vendor/lib/m"))
		tree.write("file/x.tf", evaluates(`file("../vendor/lib/f")`))
		tree.write("set/x.tf", evaluates(`fileset("../vendor", "**/*.json")`))
		tree.write("shallow/x.tf", evaluates(`fileset("../vendor", "*.json")`))
		return tree
	}
	im := newImporter(t)
	commits := im.commit(at("1"), at("2"))
	report, err := impact.NewAnalyzer(nil).Analyze(t.Context(), im.repo, impact.Change{Base: commits[0], Trusted: commits[0], Changed: commits[1], Result: commits[1]})
	check(t, err)
	equal(t, selection(report), "call[vendor/lib] file[vendor/lib] set[vendor/lib] shallow")
}
