package config_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/stack"
)

func TestOneShotLayers(t *testing.T) {
	got := map[string]stack.OneShot{}
	for _, s := range resolve(t, `
defaults:
  one_shot: {variable: run, resources: [job.all]}
stacks:
  - dir: a
    workspaces: [x, y]
    one_shot:
      resources:
        - job.a["{workspace}"]
        - job.all
    overrides:
      y: {one_shot: {variable: go}}
  - {dir: b, one_shot: {variable: "", resources: []}}
`, "a", "b", "c").Stacks {
		got[s.Name] = s.OneShot
	}
	equal(t, got, map[string]stack.OneShot{
		"a:x": {Variable: "run", Resources: []string{`job.a["x"]`, "job.all"}},
		"a:y": {Variable: "go", Resources: []string{`job.a["y"]`, "job.all"}},
		"b":   {},
		"c":   {Variable: "run", Resources: []string{"job.all"}},
	})
}

func listing(pattern string) string {
	return "one_shot:\n    resources:\n      - job.fine\n      - '" + pattern + "'"
}

func TestOneShotAddresses(t *testing.T) {
	for _, pattern := range []string{
		"job.a", "job.a[0]", "job.a[*]", `job.a["x.y z"]`, "job.*", "*", "*.job.a", "kubernetes_job*", "module.m", `module.m["x"].module.n.job.a-b`, "module.*.job.a",
	} {
		if _, err := config.Parse([]byte("defaults:\n  " + listing(pattern))); err != nil {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestOneShotMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"one_shot:":                            ":2: one_shot: names no jobs",
		"one_shot: {}":                         ":2: one_shot: names no jobs",
		"one_shot:\n    resources:":            ":3: one_shot: names no jobs",
		"one_shot: true":                       ":2: one_shot must be a map",
		"one_shot:\n  variable: run":           `:3: unknown key "variable"; it belongs under one_shot`,
		"one_shot:\n    resource: [a.b]":       `:3: unknown key "resource"; did you mean "resources"`,
		"one_shot:\n    variable: var.run":     `:3: variable: "var.run" is not a variable's name`,
		"one_shot:\n    resources: job.a":      ":3: resources must be a list",
		"one_shot:\n    resources: [job.a[0]]": `in quotes`,
		`one_shot: {resources: [job.a["x"]]}`:  `in quotes`,
		listing("migrate"):                     `:5: resources: "migrate" is not a resource's address`,
		listing("job.a.id"):                    "is not a resource's address",
		listing("job.a[x]"):                    "is not a resource's address",
		listing("job.a, job.b"):                "is not a resource's address",
		listing("module.m.job"):                "is not a resource's address",
		listing(""):                            "is not a resource's address",
		listing("resource.job.a"):              `leave out "resource."`,
		listing("module.m.data.job.*"):         "is not a managed resource",
		listing(`job.a["{tennant}"]`):          "is not a placeholder",
	} {
		if _, err := config.Parse([]byte("defaults:\n  " + text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
