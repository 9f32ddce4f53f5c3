package atlantis

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/shlex"

	"github.com/sluice/sluice/internal/repo/config"
)

var builtInSteps = []string{"init", "plan", "show", "policy_check", "apply", "import", "state_rm"}

// stepReader translates the workflows of one file.
type stepReader struct {
	*findings
	// rejoins is set for version 2, which splits a command into words and joins them again.
	rejoins bool
}

func (r stepReader) workflow(w workflow) sluiceWorkflow {
	r.policyStage(w.PolicyCheck)
	return sluiceWorkflow{Plan: r.stage("plan", w.Plan), Apply: r.stage("apply", w.Apply), Import: r.stage("import", w.Import), StateRm: r.stage("state_rm", w.StateRm)}
}

// policyStage accepts only a stage that adds no check of its own.
func (r stepReader) policyStage(s stage) {
	for _, source := range s.Steps {
		step := r.step(source)
		// Sluice checks all namespaces anyway.
		args := slices.DeleteFunc(step.ExtraArgs, func(arg string) bool { return arg == "--all-namespaces" })
		if step.kind != "show" && (step.kind != "policy_check" || len(args) > 0) {
			r.add(Refused, source.Line, "policy_check: Sluice runs no steps of this stage; "+
				"move the check to the plan stage, or to policies (with args) in the server's config, and remove the stage")
			return
		}
	}
	if s.Steps != nil {
		r.add(Note, 0, "policy_check: the stage is left out; the server's policies are checked on every plan")
	}
}

func (r stepReader) stage(own string, s stage) []sluiceStep {
	if s.Steps == nil {
		return nil
	}
	steps := []sluiceStep{}
	for _, source := range s.Steps {
		step := r.step(source)
		if step.kind == "policy_check" {
			r.add(Refused, source.Line, "policy_check: Sluice has no such step; put the policies in the server's config, and remove the step")
			continue
		}
		steps = append(steps, step)
	}
	r.nameLimits(own, s, steps)
	return steps
}

func (r stepReader) step(source step) sluiceStep {
	keys, line := source.Value.Other, source.Line
	if keys == nil {
		if !slices.Contains(builtInSteps, source.Value.Text) {
			r.fail(line, "%q is not a step; %s", source.Value.Text, advise(source.Value.Text, builtInSteps))
		}
		return sluiceStep{kind: source.Value.Text}
	}
	var found []sluiceStep
	for i, given := range []config.Located[builtIn]{keys.Init, keys.Plan, keys.Show, keys.PolicyCheck, keys.Apply, keys.Import, keys.StateRm} {
		if given.Line != 0 {
			found = append(found, r.builtIn(line, builtInSteps[i], given.Value))
		}
	}
	if keys.Run.Line != 0 {
		found = append(found, r.script(line, "run", keys.Run.Value))
	}
	if keys.MultiEnv.Line != 0 {
		found = append(found, r.script(line, "multienv", keys.MultiEnv.Value))
	}
	if keys.Env.Line != 0 {
		found = append(found, r.variable(line, keys.Env.Value))
	}
	if len(found) != 1 {
		r.fail(line, `a step has one key, such as run or plan; start each step with "- ", and indent what belongs to it`)
		return sluiceStep{}
	}
	return found[0]
}

func (r stepReader) builtIn(line int, kind string, keys builtIn) sluiceStep {
	if kind == "show" && len(keys.ExtraArgs) > 0 {
		r.add(Dropped, line, "extra_args of show are not passed")
		return sluiceStep{kind: kind}
	}
	return sluiceStep{kind: kind, ExtraArgs: r.arguments(line, keys.ExtraArgs)}
}

func (r stepReader) script(line int, kind string, source config.TextOr[script]) sluiceStep {
	keys := cmp.Or(source.Other, &script{Command: source.Text})
	command := keys.Command
	if r.rejoins && kind == "run" {
		words, err := shlex.Split(command)
		if err != nil {
			r.fail(line, "run: the command has a quote that is not closed")
		}
		command = strings.Join(words, " ")
	}
	if strings.TrimSpace(command) == "" {
		r.fail(line, "%s needs a command", kind)
	}
	step := sluiceStep{kind: kind, Command: r.portable(line, command), Shell: keys.shell()}
	for _, output := range keys.Output {
		switch {
		case output.Other != nil && kind == "run":
			step.Redact = append(step.Redact, output.Other.Regex)
		case output.Other != nil:
			r.fail(line, "output: multienv takes only show or hide")
		case output.Text == "hide":
			step.Hide = true
		case output.Text == "strip_refreshing":
			r.add(Dropped, line, "output: strip_refreshing is not honoured, so the command's output is shown whole")
		default:
			r.choice("output", text{Value: output.Text, Line: line}, "show", "hide", "strip_refreshing")
		}
	}
	return step
}

func (r stepReader) variable(line int, keys variable) sluiceStep {
	if keys.Name == "" || (keys.Value == nil) == (keys.Command == "") {
		r.fail(line, "env needs a name, and either a value or a command")
	}
	if keys.Value != nil && r.hidesSecrets && (secretName.MatchString(keys.Name) || holdsSecret(*keys.Value)) {
		r.leaveOutSecret(line, keys.Name)
		return sluiceStep{kind: "env", Name: keys.Name, Command: "printenv " + strconv.Quote(keys.Name)}
	} else if keys.Value != nil {
		return sluiceStep{kind: "env", Name: keys.Name, Value: new(r.portable(line, *keys.Value))}
	}
	return sluiceStep{kind: "env", Name: keys.Name, Command: r.portable(line, keys.Command), Shell: keys.shell()}
}

func (k shellKeys) shell() []string {
	args := strings.Fields(k.ShellArgs.Text)
	if k.ShellArgs.Other != nil {
		args = *k.ShellArgs.Other
	}
	if len(args) == 0 && k.Shell == "" {
		return nil
	} else if len(args) == 0 {
		args = []string{"-c"}
	}
	return append([]string{cmp.Or(k.Shell, "sh")}, args...)
}
