package impact_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
)

func TestAChangeCannotChooseItsPool(t *testing.T) {
	t.Parallel()
	base := files{
		yaml: `defaults: {pool: shared, approvers: [staff]}
stacks:
  - {dir: prod/*, pool: production, approvers: [sre]}
  - {dir: prod/db, name: db}
  - {dir: app, workspaces: [live, test], overrides: {live: {pool: production, approvers: [sre]}}}
  - {dir: twins, name: eu, backend_config: {key: eu}, pool: production, approvers: [sre]}
  - {dir: twins, name: us, backend_config: {key: us}, pool: default, approvers: []}`,
		"prod/db/x.tf": s3("db"), "dev/x.tf": s3("dev"), "app/x.tf": s3("app"), "twins/x.tf": partial,
	}
	for name, c := range map[string]struct {
		change                 files
		stack, pool, approvers string
		warns                  bool
	}{
		"asking for one":                    {files{yaml: "defaults: {pool: production}"}, "dev", "shared", "staff", false},
		"asking for one for a new stack":    {files{yaml: "defaults: {pool: production}", "play/x.tf": code}, "play", "shared", "staff", false},
		"leaving one":                       {files{yaml: ""}, "prod/db", "production", "sre", false},
		"taking a stack's name":             {files{yaml: "stacks: [{dir: play, name: db}]", "play/x.tf": code}, "db", "shared", "sre staff", false},
		"pointing at its state":             {files{"dev/x.tf": s3("db")}, "dev", "shared", "sre staff", true},
		"moving it out":                     {files{"prod/db": deleted, "play/x.tf": s3("db")}, "play", "shared", "sre staff", true},
		"moving it within the glob":         {files{"prod/db": deleted, "prod/sql/x.tf": s3("db")}, "prod/sql", "production", "sre", false},
		"moving in":                         {files{"dev": deleted, "prod/dev/x.tf": s3("dev")}, "prod/dev", "production", "sre staff", true},
		"deleting":                          {files{yaml: "", "prod": deleted}, "db", "production", "sre", false},
		"a workspace with an override":      {files{"app/y.tf": code}, "app:live", "production", "sre", false},
		"a new workspace beside it":         {files{yaml: "stacks: [{dir: app, workspaces: [live, test, x]}]"}, "app:x", "shared", "staff", false},
		"a directory named like it":         {files{yaml: "stacks: [{dir: 'app:live', name: x}]", "app:live/x.tf": code}, "x", "shared", "sre staff", false},
		"the second of two entries":         {files{"twins/y.tf": code}, "us", "", "sre", false},
		"a third entry where they disagree": {files{yaml: "stacks: [{dir: twins, name: x, backend_config: {key: x}, pool: production}]"}, "x", "shared", "sre staff", false},
	} {
		t.Run(name, func(t *testing.T) {
			report := open(t, base, c.change).report()
			s := find(t, report, c.stack)
			equal(t, s.Guards.Pool, c.pool)
			equal(t, slices.Sorted(slices.Values(slices.Concat(s.Guards.Approvers...))), strings.Fields(c.approvers))
			equal(t, strings.Contains(strings.Join(s.Warnings, ""), "To keep that pool"), c.warns)
			equal(t, report.Policy.Pool, "shared")
		})
	}
}

func TestARemovedStackKeepsItsPoolAfterTheMerge(t *testing.T) {
	t.Parallel()
	p := open(t, files{yaml: "stacks: [{dir: db, pool: production}]", "db/x.tf": s3("db"), "dev/x.tf": code}, files{yaml: "", "db": deleted})
	equal(t, find(t, p.analyze(p.merged(files{"dev/y.tf": code})), "db").Guards.Pool, "production")
	equal(t, find(t, p.analyze(p.merged(files{yaml: "stacks: [{dir: db, pool: cleanup}]"})), "db").Guards.Pool, "cleanup")
}

func TestHooksOfAPullRequestRunInTheDefaultBranchsPool(t *testing.T) {
	t.Parallel()
	p := open(t, files{yaml: "defaults: {pool: shared}"}, files{yaml: "defaults: {pool: production}"},
		config.Pin{Repos: []string{"**"}, StepsFrom: config.FromPullRequest})
	pool, err := p.analyzer.HookPool(t.Context(), p.repo, p.change().Repo, p.base)
	check(t, err)
	equal(t, []string{pool, p.report().Policy.Pool}, []string{"shared", "shared"})
}
