package impact_test

import (
	"strings"
	"testing"
)

const tenantEntry = "stacks:\n- dir: a\n  tenants: t/**/*.tfvars\n"

func twoTenants() files {
	return files{yaml: tenantEntry, "a/x.tf": s3("k"), "a/t/x.tfvars": "n = 1", "a/t/y.tfvars": "n = 2", "b/x.tf": code, "run.sh": ""}
}

func TestWhichTenantsAChangeSelects(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change files
		want   string
	}{
		"one tenant's file":    {files{"a/t/x.tfvars": ""}, "a:x[a/t/x.tfvars] a:y b"},
		"shared code":          {files{"a/y.tf": code}, "a:x[a/y.tf] a:y[a/y.tf] b"},
		"a new tenant":         {files{"a/t/z.tfvars": ""}, "a:x a:y +a:z[a/t/z.tfvars] b"},
		"a deleted tenant":     {files{"a/t/x.tfvars": deleted}, "-a:x[a/t/x.tfvars] a:y b"},
		"the last ones":        {files{"a/t": deleted}, "-a:x[a/t/x.tfvars] -a:y[a/t/y.tfvars] b"},
		"a moved file":         {files{"a/t/x.tfvars": deleted, "a/t/eu/x.tfvars": "n = 1"}, "a:x[a/t/eu/x.tfvars a/t/x.tfvars] a:y b"},
		"one tenant's setting": {files{yaml: tenantEntry + "  overrides: {y: {vars: {n: 3}}}"}, "a:x a:y[sluice.yaml] b"},
		"a glob gone wrong":    {files{yaml: strings.Replace(tenantEntry, "t/", "u/", 1)}, "a:x a:y b unclaimed[sluice.yaml]"},
		"order and rollout": {
			files{yaml: tenantEntry + "  depends_on: [b]\n  waves: [a:y]\n  max_parallel: 1\n  stop_after_failures: 1"}, "a:x a:y b unclaimed[sluice.yaml]",
		},
		"a new name for the same state": {
			files{yaml: tenantEntry + "  overrides: {z: {workspace: x}}", "a/t/x.tfvars": deleted, "a/t/z.tfvars": "n = 1"},
			"a:y +a:z[a/t/x.tfvars a/t/z.tfvars sluice.yaml] b",
		},
		"a moved directory": {
			files{yaml: strings.Replace(tenantEntry, ": a", ": c", 1), "a": deleted, "c/x.tf": s3("k"), "c/t/x.tfvars": ""},
			"-a:y[a/t/y.tfvars a/x.tf] b +c:x[a/t/x.tfvars a/x.tf c/t/x.tfvars c/x.tf sluice.yaml]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			equal(t, selection(open(t, twoTenants(), c.change).report()), c.want)
		})
	}
}

func TestATenantsGuardsFollowItsState(t *testing.T) {
	t.Parallel()
	base := twoTenants()
	base[yaml] += "  overrides: {x: {approvers: [ada]}, later: {approvers: [bob]}}"
	report := open(t, base, files{
		yaml: tenantEntry + "  overrides: {z: {workspace: x}}", "a/t/x.tfvars": deleted, "a/t/z.tfvars": "", "a/t/later.tfvars": "",
	}).report()
	equal(t, find(t, report, "a:z").Guards.Approvers, [][]string{{"ada"}})
	equal(t, find(t, report, "a:later").Guards.Approvers, [][]string{{"bob"}})
	equal(t, find(t, report, "a:y").Guards.Approvers, nil)
}

func TestWhichPushesKeepATenantsPlan(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		push files
		kept bool
	}{
		"another tenant's file":        {files{"a/t/y.tfvars": ""}, true},
		"another tenant's override":    {files{yaml: tenantEntry + "  overrides: {y: {version: 1.9.8}}"}, true},
		"tenants come and go":          {files{"a/t/y.tfvars": deleted, "a/t/z.tfvars": ""}, true},
		"order and rollout":            {files{yaml: tenantEntry + "  depends_on: [b]\n  max_parallel: 1"}, true},
		"the relay":                    {files{yaml: tenantEntry + "  provider_relay: false"}, true},
		"Markdown":                     {files{"a/t/README.md": "", "NOTES.md": ""}, true},
		"its own file":                 {files{"a/t/x.tfvars": "n = 4"}, false},
		"its jobs":                     {files{yaml: tenantEntry + "  one_shot: {resources: [a.b]}"}, false},
		"its jobs variable":            {files{yaml: tenantEntry + "  one_shot: {variable: run}"}, false},
		"another tenant's jobs":        {files{yaml: tenantEntry + "  overrides: {y: {one_shot: {variable: run}}}"}, true},
		"its engine":                   {files{yaml: tenantEntry + "  engine: tofu"}, false},
		"its version file":             {files{".terraform-version": "1.9.8"}, false},
		"a new unclaimed file":         {files{"more.sh": ""}, false},
		"a deleted unclaimed file":     {files{"run.sh": deleted}, false},
		"an unclaimed file taken back": {files{"added.sh": deleted}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t, twoTenants(), files{"a/t/x.tfvars": "n = 3", "added.sh": ""})
			before := find(t, p.report(), "a:x").Inputs
			p.push(c.push)
			equal(t, find(t, p.report(), "a:x").Inputs == before, c.kept)
		})
	}
}
