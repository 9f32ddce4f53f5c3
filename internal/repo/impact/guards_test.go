package impact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/stack"
)

func TestAChangeCannotLoosenItsOwnGuards(t *testing.T) {
	t.Parallel()
	base := files{
		yaml: `defaults: {apply_requires: []}
stacks:
  - {dir: prod/*, approvers: [sre], apply_requires: [approved, mergeable]}
  - {dir: prod/db, name: db}
  - {dir: prod/dns, workspace: live}
  - {dir: later, approvers: [sre], apply_requires: [approved, mergeable]}`,
		"prod/db/x.tf": s3("db"), "prod/dns/x.tf": partial, "dev/x.tf": s3("dev"),
	}
	strict := stack.DefaultGuards()
	strict.Approvers = [][]string{{"sre"}}
	lax := stack.DefaultGuards()
	lax.RequireApproved, lax.RequireMergeable = false, false

	for name, c := range map[string]struct {
		change      files
		stack       string
		want        stack.Guards
		trustedName string
	}{
		"editing them":                     {files{yaml: "defaults: {apply_requires: [], apply_on: approval, local_state: true, max_plan_age: 0}"}, "prod/db", strict, "db"},
		"taking a lax stack's name":        {files{yaml: "stacks: [{dir: prod/db, name: dev}, {dir: dev, name: x}]"}, "dev", strict, "db"},
		"taking a guarded stack's name":    {files{yaml: "stacks: [{dir: dev, name: db}]"}, "db", strict, "dev"},
		"moving":                           {files{"prod/db": deleted, "play/x.tf": s3("db")}, "play", strict, ""},
		"moving a state that is not known": {files{"prod/dns": deleted, "play/x.tf": partial}, "play", strict, ""},
		"a new workspace":                  {files{yaml: "stacks: [{dir: prod/dns, workspace: other}]"}, "prod/dns:other", strict, ""},
		"pointing at another's state":      {files{"dev/x.tf": s3("db")}, "dev", strict, "dev"},
		"a new stack under a glob":         {files{yaml: "", "prod/new/x.tf": code}, "prod/new", strict, ""},
		"a stack declared in advance":      {files{yaml: "", "later/x.tf": code}, "later", strict, ""},
		"ignoring":                         {files{yaml: "ignore: [prod]"}, "db", strict, "db"},
		"deleting":                         {files{yaml: "", "prod": deleted}, "db", strict, "db"},
		"an unrelated stack":               {files{"dev/y.tf": code}, "dev", lax, "dev"},
		"an unrelated new stack":           {files{"play/x.tf": code}, "play", lax, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := find(t, open(t, base, c.change).report(), c.stack)
			equal(t, s.Guards, c.want)
			equal(t, s.TrustedName, c.trustedName)
		})
	}
}

func TestGuardsComeFromTheDefaultBranchAndAutoplanFromTheChange(t *testing.T) {
	t.Parallel()
	p := open(t, files{yaml: "automerge: true\ndefaults: {apply_requires: []}", "a/x.tf": code}, files{yaml: "defaults: {autoplan: false}"})
	change := p.change()
	p.moveBase(files{yaml: deleted})
	change.Trusted, change.DefaultBranch, change.Public = p.base, "release/{1}", true

	report := p.analyze(change)
	a := find(t, report, "a")
	equal(t, a.Guards, stack.DefaultGuards())
	equal(t, a.Autoplan, false)
	equal(t, report.Policy, stack.Policy{Branches: []string{`release/\{1\}`}, Summary: true})
	equal(t, report.Owners, []impact.Owner{{Address: "a", State: a.Declared, Guards: stack.DefaultGuards()}})
}

func TestPinsOverrideTheRepository(t *testing.T) {
	t.Parallel()
	report := open(t,
		files{yaml: "branches: [live]\nautomerge: true\ncomment: summary\nredact: [x]\ndefaults: {apply_requires: [], approvers: [ada], lock: on_apply}", "a/x.tf": code},
		files{"b/x.tf": code},
		config.Pin{
			Repos:      []string{"example.com/acme/*"},
			PolicyKeys: config.PolicyKeys{Automerge: new(false)},
			GuardKeys:  config.GuardKeys{ApplyRequires: []string{"approved"}, Approvers: []string{"sre"}, LocalState: new(true)},
		},
		config.Pin{Repos: []string{"example.com/other/*"}, GuardKeys: config.GuardKeys{ApplyOn: stack.OnMerge}},
	).report()

	want := stack.DefaultGuards()
	want.RequireMergeable, want.Approvers, want.Lock, want.LocalState = false, [][]string{{"sre"}}, stack.LockOnApply, true
	equal(t, []stack.Guards{find(t, report, "a").Guards, find(t, report, "b").Guards, report.Owners[0].Guards}, []stack.Guards{want, want, want})
	equal(t, report.Policy, stack.Policy{Branches: []string{"live"}, Summary: true, Redact: []string{"x"}})
}

func TestAChangeToAnAffectedStacksGuardsIsSaidToWait(t *testing.T) {
	t.Parallel()
	const guarded = "defaults: {local_state: true}"
	waits := func(report *impact.Report) bool {
		return strings.Contains(fmt.Sprint(report.Warnings), "old ones hold")
	}
	base := files{"a/x.tf": code}
	equal(t, waits(served(t, base, files{yaml: guarded}).report()), false)
	equal(t, waits(served(t, base, files{yaml: "defaults: {autoplan: false}", "a/x.tf": edited}).report()), false)

	p := served(t, base, files{yaml: guarded, "a/x.tf": edited})
	equal(t, waits(p.report()), true)
	p.moveBase(files{yaml: guarded})
	equal(t, waits(p.report()), false)
}
