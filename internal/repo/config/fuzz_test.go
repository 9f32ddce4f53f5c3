package config_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/testing/fuzztest"
)

var configSeeds = []string{
	"x-a: &a {engine: tofu}\nignore: [b/**]\ndefaults:\n  <<: *a\n  vars:\n    a: [1, {b: !!str 2}]\n    c: |\n      d\nstacks:\n  - dir: '*'\n    workspaces: [a, b]\n",
	"defaults:\n  tenants: t/*.tfvars\n  waves: ['a:*']\n  depends_on: ['b:{tenant}']\n  overrides: {x: {workspace: y}}\n",
	"---\n# comment\ndiscover: false\nstacks:\n- dir: a\n  name: \"{dir}-{workspace}\"\n  version: 1.10\n  var_files: [../b/x.tfvars]\n  backend_config: {key: '{name}'}\n  watch: ['*.json']\n",
	"branches: [main, release/*]\nautomerge: true\ncomment: summary\ndefaults:\n  apply_requires: [approved, mergeable]\n  approvers: [acme/sre]\n  lock: on_apply\n  max_parallel: 2\n",
	"stacks: [{dir: a, workflow: w}]\nworkflows:\n  w:\n    plan:\n      - env: {name: A, value: b}\n      - init\n      - plan: {extra_args: [-lock=false]}\n      - run: >-\n          make\n          check\n",
}

func FuzzParse(f *testing.F) {
	for _, seed := range configSeeds {
		if _, err := config.Parse([]byte(seed)); err != nil {
			f.Fatal(err)
		}
	}
	dirs := map[string]bool{"a": true, "b": true}
	filesBelow := func(dir string) []string {
		return map[string][]string{"a": {"a/.tfvars", "a/t/x.tfvars"}, "a/t": {"a/t/x.tfvars"}}[dir]
	}
	type reading struct {
		Stacks   []config.Stack
		Warnings []string
		Mistake  string
	}
	fuzztest.Run(f, configSeeds, func(t *testing.T, text string) {
		fuzztest.SameHoweverSaved(t, text, func(raw []byte) reading {
			cfg, err := config.Parse(raw)
			if fuzztest.PointsInto(t, err, config.Filename, text); err != nil {
				return reading{Mistake: err.Error()}
			}
			resolved := cfg.Resolve(dirs, filesBelow)
			fuzztest.PointsInto(t, resolved.NameClash, config.Filename, text)
			var names []string
			for _, s := range resolved.Stacks {
				if !dirs[s.Dir] && s.Dir != "a/t" || s.Error == "" && (s.Name == "" || s.Workspace == "") {
					t.Fatalf("got %+v", s)
				}
				if slices.Contains(names, s.Name) && resolved.NameClash == nil {
					t.Fatalf("two stacks are named %q", s.Name)
				}
				names = append(names, s.Name)
			}
			return reading{resolved.Stacks, resolved.Warnings, fmt.Sprint(resolved.NameClash)}
		}, cmpopts.IgnoreUnexported(config.Stack{}))
	})
}
