package config_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/stack"
)

func TestStepsAndHooksInEveryForm(t *testing.T) {
	const text = `x-bash: &bash {shell: [bash, -c], timeout: 1m}
workflows:
  w:
    plan:
      - env: {name: EMPTY, value: ""}
      - env: {name: WHO, command: whoami, <<: *bash}
      - multienv: ./vars
      - init:
      - plan: {extra_args: [-var-file, "env/$WORKSPACE.tfvars"]}
      - show
      - run: |
          one \
            two
      - run: {command: lint, hide: true, redact: [key-\w+]}
    import: []
hooks:
  prepare: [{run: ./generate all, generates: [./sluice.yaml]}]
  before: [TOKEN=secret check]
  after: [{run: tell, name: chat, on: [apply], may_fail: true, <<: *bash}]
`
	bash := func(command string) stack.Script {
		return stack.Script{Command: command, Shell: []string{"bash", "-c"}, Timeout: time.Minute}
	}
	for _, lineEnd := range []string{"\n", "\r\n"} {
		cfg, err := config.Parse([]byte(strings.ReplaceAll(text, "\n", lineEnd)))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, cfg.Workflows(), config.Workflows{{
			Name: "w",
			Plan: []stack.Step{
				{Kind: stack.StepEnv, Name: "EMPTY"},
				{Kind: stack.StepEnv, Name: "WHO", Script: bash("whoami")},
				{Kind: stack.StepMultiEnv, Script: stack.Script{Command: "./vars"}},
				{Kind: stack.StepInit},
				{Kind: stack.StepPlan, ExtraArgs: []string{"-var-file", "env/$WORKSPACE.tfvars"}},
				{Kind: stack.StepShow},
				{Kind: stack.StepRun, Script: stack.Script{Command: "one \\\n  two\n"}},
				{Kind: stack.StepRun, Script: stack.Script{Command: "lint"}, Hide: true, Redact: []string{`key-\w+`}},
			},
			Apply:   []stack.Step{{Kind: stack.StepApply}},
			Import:  []stack.Step{},
			StateRm: []stack.Step{{Kind: stack.StepInit}, {Kind: stack.StepStateRm}},
		}})
		equal(t, config.Pins{}.Hooks(cfg), stack.Hooks{
			Prepare: []stack.Hook{{Name: "./generate", Script: stack.Script{Command: "./generate all", Timeout: 10 * time.Minute}, Generates: []string{"sluice.yaml"}}},
			Before:  []stack.Hook{{Name: "script", Script: stack.Script{Command: "TOKEN=secret check", Timeout: 10 * time.Minute}}},
			After:   []stack.Hook{{Name: "chat", Script: bash("tell"), On: []string{"apply"}, MayFail: true}},
		})
	}
}

func startsWith(t *testing.T, text string, err error, want string) {
	t.Helper()
	if !strings.HasPrefix(fmt.Sprint(err), want) {
		t.Errorf("%s\n got: %v\nwant: %s", text, err, want)
	}
}

func TestMistakesInStepsAndHooks(t *testing.T) {
	const w = "workflows:\n  w:\n    "
	for text, want := range map[string]string{
		w + "plan: [inti]":                               `3: unknown step "inti"; did you mean "init"?`,
		w + "plan: [terraform plan]":                     `3: this is not a step`,
		w + "plan:\n    - run: echo \"a: b\"":            `4: invalid YAML: mapping value is not allowed in this context; write a command`,
		w + "plna: []":                                   `3: unknown key "plna"; did you mean "plan"?`,
		w + "plan: [plan, apply]":                        "3: the apply step belongs in the apply stage, not in plan",
		w + "plan: [plan, plan]":                         "3: the plan stage has plan twice",
		w + "plan: [plan, init]":                         "3: init must come before",
		w + "plan: [show, plan]":                         "3: show must come after",
		w + "import: [show]":                             "3: show needs a plan file",
		w + "plan: [init]":                               `2: the workflow "w" has a built-in apply, which needs a plan file`,
		w + "plan:\n    - plan:\n      extra_args: []":   `5: a step has one key, but "extra_args" stands beside "plan"`,
		w + "plan: [{plan: {extra_arg: []}}]":            `3: unknown key "extra_arg"; did you mean "extra_args"?`,
		w + "plan: [run]":                                "3: command: there is no command",
		w + "plan: [{run: {command: x, timeout: 10}}]":   "3: timeout must be a duration",
		w + "plan: [{run: {command: x, timeout: -1s}}]":  "3: timeout: must be more than zero",
		w + "plan: [{run: {command: x, shell: []}}]":     "3: shell: list a program",
		w + "plan: [{run: {command: x, redact: ['(']}}]": "3: redact: an item is not a valid regular expression",
		w + "plan: [{env: {name: A=b, value: c}}]":       "3: name: env needs a variable's name",
		w + "plan: [{env: {name: A}}]":                   "3: env: give a value or a command",
		w + "plan: [env: {name: A,value: b,command: c}]": "3: value: cannot stand beside command",
		w:                                 `2: the workflow "w" has no stages`,
		"hooks: {prepare: [gen]}":         "1: a prepare hook needs generates",
		"hooks: {after: [{name: x}]}":     "1: run: there is no command",
		"defaults: {protect: [database]}": `1: protect: "database" is not a resource's address`,
		"policies: []":                    `1: unknown key "policies"; it belongs in the server's config`,
		"hooks: {before: [{run: x, on: [aply]}]}":           `1: on: "aply" is not valid; did you mean "apply"?`,
		"hooks: {before: [{run: x, generates: [a]}]}":       "1: only a prepare hook generates files",
		"hooks: {prepare: [{run: x, generates: [../a]}]}":   `1: generates: "../a" leaves the repository`,
		"hooks: {prepare: [{run: x, generates: ['a/[b']}]}": `1: generates: "a/[b" is not a valid glob`,
	} {
		_, err := config.Parse([]byte(text))
		startsWith(t, text, err, "sluice.yaml:"+want)
	}
}

func TestMistakesInTheServersGuards(t *testing.T) {
	for keys, want := range map[string]string{
		"steps_from: pull-request":                             `f:2: steps_from: "pull-request" is not valid; did you mean "pull_request"?`,
		"overridable: [worklow]":                               `f:2: overridable: "worklow" is not a guard that a repository can set; did you mean "workflow"?`,
		"policies: [{name: protect, path: /p}]":                `f:2: name: "protect" is taken`,
		"policies: [{name: p, path: rego}]":                    `f:2: path: "rego" must be absolute`,
		"policies: [{name: p, path: /a}, {name: p, path: /b}]": `f:2: policies: "p" is the name of two sets`,
		"workflow: stric":                                      `entry 1 of guards names the workflow "stric", which is not among the server's workflows; did you mean "strict"?`,
		"allowed_workflows: [other]":                           `entry 1 of guards names the workflow "other"`,
	} {
		var server struct {
			Workflows config.Workflows `yaml:"workflows"`
			Guards    []config.Pin     `yaml:"guards"`
		}
		err := config.DecodeStrict("f", []byte("workflows: {strict: {}}\nguards: [{repos: [a], "+keys+"}]"), &server)
		if err == nil {
			err = config.CheckPins(server.Guards, server.Workflows)
		}
		startsWith(t, keys, err, want)
	}
}
