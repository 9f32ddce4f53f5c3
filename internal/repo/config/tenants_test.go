package config_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/stack"
)

// resolveApp applies the keys of an entry for the directory app to some files.
func resolveApp(t *testing.T, keys string, files ...string) *config.Resolution {
	t.Helper()
	cfg, err := config.Parse([]byte("stacks:\n- dir: app\n  " + strings.ReplaceAll(keys, "\n", "\n  ")))
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Resolve(map[string]bool{"app": true}, func(dir string) []string {
		return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return dir != "." && !strings.HasPrefix(file, dir+"/") })
	})
}

func TestTenantsAndTheirWorkspaces(t *testing.T) {
	files := []string{
		"app/common.tfvars", "app/eu.tfvars", "app/terraform.tfvars", "app/x.auto.tfvars", "app/t/README.md", "app/t/a.tfvars", "app/t/b.tfvars.json",
		"orgs/org-c/prod.tfvars", "orgs/org-d/dev.tfvars", "orgs/org-d/prod.tfvars", "vars/app/prod.e.tfvars",
	}
	for keys, want := range map[string]string{
		"tenants: t/*":                                        "app:a a [t/a.tfvars]; app:b b [t/b.tfvars.json]",
		"tenants: ./t/*.{tfvars,tfvars.json}":                 "app:a a [t/a.tfvars]; app:b b [t/b.tfvars.json]",
		"tenants: ../orgs/*/prod.tfvars":                      "app:org-c org-c [../orgs/org-c/prod.tfvars]; app:org-d org-d [../orgs/org-d/prod.tfvars]",
		"tenants: ../orgs/org-*/dev.tfvars*":                  "app:d d [../orgs/org-d/dev.tfvars]",
		"tenants: ../vars/{dir}/prod.*.tfvars":                "app:e e [../vars/app/prod.e.tfvars]",
		"tenants: '*.tfvars'\nvar_files: [common.tfvars]":     "app:eu eu [common.tfvars eu.tfvars]",
		"tenants: t/a.tfvars\nname: n\nworkspace: w-{tenant}": "n:a w-a [t/a.tfvars]",
		"tenants: t/a.tfvars\nname: '{tenant}-n'":             "a-n a [t/a.tfvars]",

		"tenants: t/a.tfvars\nbackend_config_files: ['{tenant}.hcl']":                                          "app:a default [t/a.tfvars]",
		"tenants: t/a.tfvars\nbackend_config: {key: '{tenant}'}\noverrides: {a: {backend_config: {key: old}}}": "app:a default [t/a.tfvars]",
		"tenants: t/*\noverrides: {a: {workspace: old}, b: {name: bee}}":                                       "app:a old [t/a.tfvars]; bee b [t/b.tfvars.json]",
		"workspaces: [x, y]\nvar_files: ['{tenant}.tfvars']\noverrides: {y: {workspace: old}}":                 "app:x x [x.tfvars]; app:y old [y.tfvars]",
		"workspaces: [x, y]\nbackend_config: {key: '{tenant}'}":                                                "app:x default []; app:y default []",
	} {
		r := resolveApp(t, keys, files...)
		got := slices.Clone(r.Warnings)
		for _, s := range r.Stacks {
			got = append(got, fmt.Sprint(s.Name, " ", s.Workspace, " ", s.VarFiles, s.Error))
			equal(t, s.WorkspaceSet, true)
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%q\n got %q\nwant %s", keys, got, want)
		}
	}
	equal(t, resolveApp(t, "name: n").Stacks[0].WorkspaceSet, false)
}

func TestATenantInFull(t *testing.T) {
	r := resolveApp(t, `tenants: t/*.tfvars
vars: {id: "{tenant}", size: small}
backend_config: {key: "{tenant}.tfstate"}
watch: ["files/{tenant}"]
depends_on: ["db:{tenant}", "app:acme", ../dns/]
waves: ["*:canary", "{dir}:a*"]
max_parallel: 3
overrides:
  acme: {vars: {size: large}, approvers: [ada]}`, "app/t/acme.tfvars", "app/t/canary.tfvars", "app/t/zeta.tfvars")
	guards := stack.DefaultGuards()
	guards.Approvers = [][]string{{"ada"}}
	equal(t, r.Stacks[0], config.Stack{
		Definition: stack.Definition{
			Name: "app:acme", Dir: "app", Workspace: "default", Tenant: "acme", VarFiles: []string{"t/acme.tfvars"},
			Vars:          []stack.Setting{{Name: "id", Value: "acme"}, {Name: "size", Value: "large"}},
			BackendConfig: []stack.Setting{{Name: "key", Value: "acme.tfstate"}},
		},
		WorkspaceSet: true, Autoplan: true, Guards: guards, Watch: []string{"files/acme"},
		DependsOn: []config.Dependency{{Pattern: "db:acme", Line: 7}, {Pattern: "dns", Line: 7}},
		Rollout:   stack.Rollout{Group: "app", Wave: 1, MaxParallel: 3},
	})
	equal(t, []int{r.Stacks[1].Rollout.Wave, r.Stacks[2].Rollout.Wave}, []int{0, 2})
	equal(t, r.Stacks[1].Guards, stack.DefaultGuards())
	equal(t, r.GuardsOf(r.Stacks[0].Definition), guards)
	equal(t, r.Warnings, nil)
}

func TestARolloutCoversItsEntry(t *testing.T) {
	var got []stack.Rollout
	for _, s := range resolve(t, `stacks:
- {dir: "prod/**", waves: ["*eu*"], stop_after_failures: 2}
- {dir: prod/us/db, max_parallel: 1}
- {dir: prod/us/web, waves: [], stop_after_failures: 0}
`, "dev", "prod/eu/app", "prod/us/app", "prod/us/db", "prod/us/web").Stacks {
		got = append(got, s.Rollout)
	}
	equal(t, got, []stack.Rollout{
		{}, {Group: "prod/**", StopAfterFailures: 2}, {Group: "prod/**", Wave: 1, StopAfterFailures: 2},
		{Group: "prod/us/db", Wave: 1, MaxParallel: 1, StopAfterFailures: 2}, {},
	})
}

func TestMistakesWithTenantsNameTheirCause(t *testing.T) {
	files := []string{"app/t/acme.tfvars", "app/odd/Acme Corp.tfvars", "app/twice/a.tfvars", "app/twice/a.tfvars.json"}
	for _, c := range []struct {
		keys   string
		stacks int
		want   string
	}{
		{"tenants: tenant/*.tfvars", 0, `3: tenants "tenant/*.tfvars" matches no .tfvars or .tfvars.json file from app, so that directory has no stack`},
		{"tenants: ../../*.tfvars", 0, `3: tenants "../../*.tfvars" leaves the repository, so app has no stack`},
		{"tenants: odd/*", 1, `3: tenants: "Acme Corp" is no valid workspace name; rename app/odd/Acme Corp.tfvars, and use letters, digits, "-" and "_"`},
		{"tenants: twice/*", 1, `3: tenants: "a" is the name of both app/twice/a.tfvars and app/twice/a.tfvars.json; rename or remove one`},
		{"tenants: twice/*.tfvars", 1, `3: tenants "twice/*.tfvars" does not match app/twice/a.tfvars.json; end it with ".tfvars*" to make that file a tenant`},
		{"tenants: t/*\noverrides:\n  acmee:\n    lock: on_apply", 1, `5: overrides: "acmee" is no tenant or workspace of this entry; did you mean "acme"?`},
		{"tenants: t/*\nwaves:\n- app:*\n- acm*", 1, `6: waves: "acm*" matches the name of no stack of this entry; did you mean "app:acme"?`},
		{"backend_config: {key: '{tenant}'}", 1, `3: backend_config: "{tenant}" has no value, since app has no tenants or workspaces`},
	} {
		r := resolveApp(t, c.keys, files...)
		got := strings.Join(r.Warnings, "")
		for _, s := range r.Stacks {
			got += s.Error
		}
		equal(t, got, "sluice.yaml:"+c.want)
		equal(t, len(r.Stacks), c.stacks)
	}

	for keys, want := range map[string]string{
		"tenants: t/*\n  workspaces: [a]":   `3: workspaces: cannot stand beside tenants; keep one of them`,
		"tenants: t/{tenant}.tfvars":        `2: tenants: "{tenant}" does not expand here, as only {dir} does; use "*" for the part that varies`,
		"overrides: {a: {max_parallel: 1}}": `2: max_parallel: is not a setting of one stack; put it beside overrides`,
		"overrides: {a: {lock: never}}":     `2: lock: "never" is not valid; use one of on_plan, on_apply`,
		"depends_on: ['db:{tennant}']":      `2: depends_on: "{tennant}" is not a placeholder; did you mean "{tenant}"?`,
		"waves: ['a[']":                     `2: waves: "a[" is not a valid glob`,
		"max_parallel: -1":                  `2: max_parallel: must not be negative; 0 turns the limit off`,
	} {
		_, err := config.Parse([]byte("defaults:\n  " + keys))
		equal(t, fmt.Sprint(err), "sluice.yaml:"+want)
	}
}
