package impact_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/stack"
)

// served opens a pull request on a server with the workflows "house" and
// "vault", and one entry of guards for each of pins.
func served(t *testing.T, base, change files, pins ...string) *pull {
	t.Helper()
	var server struct {
		Workflows config.Workflows `yaml:"workflows"`
		Guards    []config.Pin     `yaml:"guards"`
	}
	text := "workflows: {house: {plan: [{run: house}]}, vault: {plan: [{run: vault}]}}\nguards:\n"
	for _, keys := range pins {
		text += "  - {repos: [example.com], " + keys + "}\n"
	}
	check(t, config.DecodeStrict("server.yaml", []byte(text), &server))
	p := open(t, base, change)
	p.analyzer = impact.NewAnalyzer(server.Guards, server.Workflows...)
	return p
}

// runs spells a stack's first command, or why it has none.
func runs(s impact.Stack) string {
	switch {
	case s.Error != "":
		return s.Error
	case s.Workflow == nil:
		return "built-in"
	}
	return s.Workflow.Plan[0].Script.Command
}

const twoWorkflows = "workflows: {strict: {plan: [{run: strict}]}, lax: {plan: [{run: lax}]}}\n"

func TestWhereStepsComeFrom(t *testing.T) {
	t.Parallel()
	const choices = "stacks: [{dir: 'prod/*', workflow: strict}, {dir: dev, workflow: lax}]"
	base := files{yaml: twoWorkflows + choices, "prod/db/x.tf": s3("db"), "dev/x.tf": s3("dev"), "plain/x.tf": s3("plain")}
	rewritten := files{yaml: strings.Replace(twoWorkflows, "run: strict", "run: mine", 1) + choices}
	picks := func(dir, name string) files {
		return files{yaml: twoWorkflows + "stacks: [{dir: " + dir + ", workflow: " + name + "}]", dir + "/y.tf": code}
	}
	for name, c := range map[string]struct {
		change           files
		pin              string
		stack, want      string
		selected, warned bool
	}{
		"rewriting one":             {rewritten, "", "prod/db", "strict", false, true},
		"rewriting one, if allowed": {rewritten, "steps_from: pull_request", "prod/db", "mine", true, false},
		"a neighbour of that":       {rewritten, "steps_from: pull_request", "dev", "lax", false, false},
		"picking another":           {picks("prod/db", "lax"), "", "prod/db", "strict", true, true},
		"dropping one, if allowed":  {files{yaml: ""}, "steps_from: pull_request", "dev", "built-in", true, false},
		"moving":                    {files{"prod/db": deleted, "play/x.tf": s3("db")}, "", "play", "strict", true, true},
		"taking a plain state":      {files{"prod/db/x.tf": s3("plain")}, "", "prod/db", "strict", true, false},
		"taking a lax state":        {files{"prod/db/x.tf": s3("dev")}, "", "prod/db", "This stack shares", true, false},
		"removing":                  {files{yaml: "", "dev": deleted}, "", "dev", "lax", true, true},
		"removing, if allowed":      {files{yaml: "", "dev": deleted}, "steps_from: pull_request", "dev", "lax", true, false},
		"new under a glob":          {files{yaml: "", "prod/new/x.tf": code}, "", "prod/new", "strict", true, true},
		"new, with the server's":    {picks("new", "vault"), "", "new", "vault", true, true},
		"new, with one not allowed": {picks("new", "vault"), "allowed_workflows: [house]", "new", `sluice.yaml:2: workflow: "vault" is not among`, true, true},
		"new, with its own":         {files{yaml: "workflows: {own: {}}\nstacks: [{dir: new, workflow: own}]", "new/x.tf": code}, "", "new", `The workflow "own" is not on the default branch`, true, true},
		"a misspelling":             {files{yaml: twoWorkflows + strings.Replace(choices, "lax", "laxx", 1)}, "", "dev", `sluice.yaml:2: workflow: "laxx" is not defined; did you mean "lax"?`, true, false},
		"a pin":                     {picks("new", "lax"), "workflow: house, allowed_workflows: [], steps_from: pull_request", "new", "house", true, false},
		"an overridable pin":        {files{"dev/y.tf": code}, "workflow: house, overridable: [workflow]", "dev", "lax", true, false},
		"its default":               {files{"dev/y.tf": code}, "workflow: house, overridable: [workflow]", "plain", "house", false, false},
		"shadowing the server's":    {files{yaml: "workflows: {house: {}}\ndefaults: {workflow: house}"}, "steps_from: pull_request", "dev", "house", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			report := served(t, base, c.change, c.pin).report()
			s := find(t, report, c.stack)
			if !strings.HasPrefix(runs(s), c.want) {
				t.Errorf("it runs %q, want %q", runs(s), c.want)
			}
			equal(t, len(s.Because) > 0, c.selected)
			equal(t, strings.Contains(fmt.Sprint(report.Warnings), "takes effect after the merge"), c.warned)
		})
	}
}

func TestAPlanLastsAsLongAsItsWorkflow(t *testing.T) {
	t.Parallel()
	const choice = "stacks: [{dir: a, workflow: strict}]"
	p := served(t, files{yaml: twoWorkflows + choice, "a/x.tf": code}, files{"a/x.tf": edited})
	first := find(t, p.report(), "a")
	p.moveBase(files{yaml: strings.Replace(twoWorkflows, "run: lax", "run: laxer", 1) + choice})
	equal(t, find(t, p.report(), "a").Inputs, first.Inputs)
	p.moveBase(files{yaml: strings.Replace(twoWorkflows, "run: strict", "run: stricter", 1) + choice})
	later := find(t, p.report(), "a")
	equal(t, later.Inputs == first.Inputs, false)
	equal(t, later.OwnChanges, first.OwnChanges)

	p.push(files{"a": deleted})
	equal(t, runs(find(t, p.analyze(p.merged(files{yaml: ""})), "a")), "stricter")
}

func TestWorkflowsWithoutTerraformCode(t *testing.T) {
	t.Parallel()
	p := served(t, files{
		yaml:          twoWorkflows + "discover: false\nstacks: [{dir: cdk, workflow: lax}, {dir: docs}, {dir: 'live/*', workflow: strict, terragrunt_version: 1.0.6}]",
		"cdk/main.py": "1", "cdk/lib/x.py": "1", "docs/x.txt": "1", "unnamed/x.tf": code, "live/db/x.tf": code,
		"live/app/x.tf": code, "live/app/terragrunt.hcl": `dependencies { paths = ["../db"] }`,
	}, files{"cdk/lib/x.py": "2"})
	report := p.report()
	equal(t, selection(report), "cdk[cdk/lib/x.py] live/app live/db")
	equal(t, runs(find(t, report, "cdk")), "lax")
	unit := find(t, report, "live/app")
	equal(t, fmt.Sprintln(runs(unit), unit.Terragrunt, unit.TerragruntVersion, unit.DependsOn), "strict false 1.0.6 [live/db]\n")

	p.push(files{"cdk": deleted})
	equal(t, find(t, p.report(), "cdk").Removed, true)
}

func TestHooks(t *testing.T) {
	t.Parallel()
	hooks := func(name string) string {
		return fmt.Sprintf("hooks: {prepare: [{run: %s, generates: [x]}], before: [%[1]s]}", name)
	}
	names := func(hooks []stack.Hook) (text string) {
		for _, h := range hooks {
			text += h.Name + " "
		}
		return text
	}
	for source, want := range map[string]string{"default_branch": "server main ", "pull_request": "server pull ", "server": "server "} {
		p := served(t, files{yaml: hooks("main")}, files{yaml: hooks("pull")}, hooks("server"), "steps_from: "+source)
		change := p.change()
		prepare, err := p.analyzer.PrepareHooks(t.Context(), p.repo, change.Repo, change.Trusted, change.Changed)
		check(t, err)
		equal(t, names(prepare), want)
		if source != "server" {
			equal(t, names(p.report().Policy.Hooks.Before), want)
			equal(t, strings.Contains(fmt.Sprint(p.report().Warnings), "the hooks takes effect"), source == "default_branch")
			continue
		}
		const refusal = "sluice.yaml:1: hooks: the server's config says steps_from: server"
		_, err = p.analyzer.Analyze(t.Context(), p.repo, change)
		equal(t, strings.HasPrefix(fmt.Sprint(err), refusal), true)
		p.push(files{yaml: deleted})
		equal(t, strings.HasPrefix(p.report().GuardsError, refusal), true)
	}
}

func TestPinsAddUpOrYield(t *testing.T) {
	t.Parallel()
	base := files{
		yaml:     "automerge: true\ndefaults: {protect: [a.b]}\nstacks: [{dir: a, protect: [c.d], lock: on_plan, apply_requires: [], state_commands: true}]",
		"a/x.tf": code, "b/x.tf": code,
	}
	report := served(t, base, files{yaml: ""},
		"protect: [e.f], policies: [{name: cost, path: /old}, {name: tags, path: /tags}]",
		"policies: [{name: cost, path: /new, owners: ['@ada']}], lock: on_apply, apply_requires: [approved], automerge: false, overridable: [lock, automerge]",
	).report()

	want := stack.DefaultGuards()
	want.RequireMergeable, want.StateCommands, want.Protect = false, true, []string{"a.b", "c.d", "e.f"}
	want.Policies = []stack.PolicySet{{Name: "tags", Path: "/tags"}, {Name: "cost", Path: "/new", Owners: []string{"ada"}}}
	equal(t, find(t, report, "a").Guards, want)
	want.Lock, want.StateCommands, want.Protect = stack.LockOnApply, false, []string{"a.b", "e.f"}
	equal(t, find(t, report, "b").Guards, want)
	equal(t, report.Policy, stack.Policy{Branches: []string{"main"}, Automerge: true, Checked: true})
}
