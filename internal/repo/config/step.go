package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// step is one item of a stage: a bare name, or a map with that name as its only key.
type step struct {
	stack.Step
	line int
}

var stepNames = []string{"init", "plan", "apply", "import", "state_rm", "show", "run", "env", "multienv"}

func (s *step) decodeNode(n *node, key string) *Error {
	name, body := n.text, &node{kind: mapNode, line: n.line}
	s.line = n.line
	switch {
	case n.kind == listNode || n.kind == mapNode && len(n.pairs) == 0:
		return errorAt(n.line, `%s must be a step, such as init or "run: make"`, key)
	case len(n.pairs) > 1:
		return errorAt(n.pairs[1].line, `a step has one key, but %q stands beside %q; indent it further, or start a new step with "- "`, n.pairs[1].key, n.pairs[0].key)
	case n.kind == mapNode:
		if name = n.pairs[0].key; n.pairs[0].value.kind != nullNode {
			body = n.pairs[0].value
		}
	}
	if strings.Contains(name, " ") {
		return errorAt(n.line, `this is not a step; put "run: " before a command`)
	}
	if !slices.Contains(stepNames, name) {
		return errorAt(n.line, "unknown step %q; %s", name, choices(name, stepNames))
	}
	var err *Error
	switch kind := stack.StepKind(name); kind {
	case stack.StepRun:
		s.Step, err = decodeStep[runKeys](spelledOut(body, "command"), kind)
	case stack.StepMultiEnv:
		s.Step, err = decodeStep[printingKeys](spelledOut(body, "command"), kind)
	case stack.StepEnv:
		s.Step, err = decodeStep[envKeys](body, kind)
	case stack.StepShow:
		if s.Kind = kind; body.kind != mapNode || len(body.pairs) > 0 {
			return errorAt(n.line, "show takes no settings")
		}
	default:
		s.Step, err = decodeStep[builtInKeys](body, kind)
	}
	return err
}

func decodeStep[K interface{ step() stack.Step }](body *node, kind stack.StepKind) (stack.Step, *Error) {
	var keys K
	if err := decode(body, string(kind), reflect.ValueOf(&keys).Elem()); err != nil {
		return stack.Step{}, err
	}
	s := keys.step()
	s.Kind = kind
	return s, nil
}

// spelledOut turns the short form, a bare value, into a map with that value under key.
func spelledOut(n *node, key string) *node {
	if n.kind == mapNode {
		return n
	}
	return &node{kind: mapNode, line: n.line, pairs: []pair{{key, n.line, n}}}
}

type builtInKeys struct {
	ExtraArgs []string `yaml:"extra_args"`
}

func (k builtInKeys) step() stack.Step { return stack.Step{ExtraArgs: k.ExtraArgs} }

// shellKeys say how a command is run.
type shellKeys struct {
	Shell   []string       `yaml:"shell"`
	Timeout *time.Duration `yaml:"timeout"`
}

func (k shellKeys) script(command string) stack.Script {
	script := stack.Script{Command: command, Shell: k.Shell}
	if k.Timeout != nil {
		script.Timeout = *k.Timeout
	}
	return script
}

func (k shellKeys) checkWith(key, command string) *badValue {
	switch {
	case strings.TrimSpace(command) == "":
		return &badValue{key: key, reason: "there is no command to run"}
	case strings.ContainsRune(command, 0):
		return &badValue{key: key, reason: "a command cannot hold a NUL character"}
	case k.Shell != nil && (len(k.Shell) == 0 || k.Shell[0] == "" || len(k.Shell) == 1 && strings.Contains(k.Shell[0], " -")):
		return &badValue{key: "shell", reason: "list a program and its arguments, such as [bash, -c]"}
	case k.Timeout != nil && *k.Timeout <= 0:
		return &badValue{key: "timeout", reason: "must be more than zero"}
	}
	return nil
}

type printingKeys struct {
	Command   string `yaml:"command"`
	Hide      bool   `yaml:"hide"`
	shellKeys `yaml:",inline"`
}

func (k printingKeys) check() *badValue { return k.checkWith("command", k.Command) }

func (k printingKeys) step() stack.Step { return stack.Step{Script: k.script(k.Command), Hide: k.Hide} }

type runKeys struct {
	printingKeys `yaml:",inline"`
	Redact       []string `yaml:"redact"`
}

func (k runKeys) check() *badValue { return firstBad(k.printingKeys.check(), checkRedact(k.Redact)) }

func (k runKeys) step() stack.Step {
	s := k.printingKeys.step()
	s.Redact = k.Redact
	return s
}

type envKeys struct {
	Name      string  `yaml:"name"`
	Value     *string `yaml:"value"`
	Command   string  `yaml:"command"`
	shellKeys `yaml:",inline"`
}

// The engine's own variables can hold a host's or an input's name, hyphens and all.
var variableName = regexp.MustCompile(`^([A-Za-z_]\w*|TF_[\w.-]+)$`)

func (k envKeys) check() *badValue {
	switch {
	case !variableName.MatchString(k.Name):
		// It may be "NAME=secret".
		return &badValue{key: "name", reason: `env needs a variable's name: letters, digits and "_", with no digit first`}
	case k.Value == nil && k.Command == "":
		return &badValue{key: "env", reason: `give a value or a command; write value: "" for an empty one`}
	case k.Value == nil:
		return k.checkWith("command", k.Command)
	case k.Command != "" || k.Shell != nil || k.Timeout != nil:
		return &badValue{key: "value", reason: "cannot stand beside command, shell or timeout; keep the value or the command"}
	}
	return nil
}

func (k envKeys) step() stack.Step {
	if k.Value != nil {
		return stack.Step{Name: k.Name, Value: *k.Value}
	}
	return stack.Step{Name: k.Name, Script: k.script(k.Command)}
}
