package atlantis

import (
	"regexp"
	"slices"
	"strings"
)

type alias struct {
	name, source string
	// ofPull marks those that Atlantis sets only for plan and apply.
	ofPull bool
}

var aliases = []alias{
	{"ATLANTIS_TERRAFORM_VERSION", "ENGINE_VERSION", false},
	{"ATLANTIS_TERRAFORM_DISTRIBUTION", "ENGINE_NAME", false},
	{"ATLANTIS_PR_APPROVED", "PULL_APPROVED", true},
	{"ATLANTIS_PR_MERGEABLE", "PULL_MERGEABLE", true},
}

func isAlias(name string) bool {
	return slices.ContainsFunc(aliases, func(a alias) bool { return a.name == name })
}

// readsVariables reports whether a step could read the environment. A script can do so without naming it.
func (s sluiceStep) readsVariables() bool {
	return s.Command != "" || slices.ContainsFunc(s.ExtraArgs, func(arg string) bool {
		return strings.Contains(arg, "ATLANTIS_") || strings.Contains(arg, "PROJECT_NAME")
	})
}

func (w sluiceWorkflow) steps() []sluiceStep {
	return slices.Concat(w.Plan, w.Apply, w.Import, w.StateRm)
}

// withImplicit adds the steps that do what Atlantis does unasked.
func (w sluiceWorkflow) withImplicit(unnamed bool) sluiceWorkflow {
	return sluiceWorkflow{
		Plan:    withWorkspaceFile(withVariables(w.Plan, true, unnamed)),
		Apply:   withVariables(w.Apply, true, unnamed),
		Import:  withVariables(w.Import, false, unnamed),
		StateRm: withVariables(w.StateRm, false, unnamed),
	}
}

func withVariables(steps []sluiceStep, ofPull, unnamed bool) []sluiceStep {
	if !slices.ContainsFunc(steps, sluiceStep.readsVariables) {
		return steps
	}
	var first []sluiceStep
	for _, a := range aliases {
		if ofPull || !a.ofPull {
			first = append(first, sluiceStep{kind: "env", Name: a.name, Command: "echo $" + a.source})
		}
	}
	if unnamed {
		for _, step := range steps {
			first = append(first, step.withoutProjectName())
		}
		return first
	}
	return append(first, steps...)
}

var projectName = regexp.MustCompile(`\$PROJECT_NAME\b|\$\{PROJECT_NAME\}`)

// withoutProjectName empties the variable by way of the shell, as no env step may set one of Sluice's own.
func (s sluiceStep) withoutProjectName() sluiceStep {
	if s.Command != "" {
		if s.Shell == nil {
			s.Shell = []string{"sh", "-c"}
		}
		s.Shell = append([]string{"env", "PROJECT_NAME="}, s.Shell...)
	}
	s.ExtraArgs = slices.Clone(s.ExtraArgs)
	for i, arg := range s.ExtraArgs {
		s.ExtraArgs[i] = projectName.ReplaceAllString(arg, "")
	}
	return s
}

func (s sluiceStep) setsVariable() bool {
	return slices.ContainsFunc(s.ExtraArgs, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-")+"=", "var=") })
}

// withWorkspaceFile has env/<workspace>.tfvars win over a plan step's -var, as only a later
// argument can. One workflow serves stacks with and without that file, so a step looks for it.
func withWorkspaceFile(steps []sluiceStep) []sluiceStep {
	i := slices.IndexFunc(steps, func(step sluiceStep) bool { return step.kind == "plan" && step.setsVariable() })
	if i < 0 {
		return steps
	}
	find := sluiceStep{kind: "env", Name: "WORKSPACE_VAR_FILE",
		Command: "if [ -f env/$WORKSPACE.tfvars ]; then echo env/$WORKSPACE.tfvars; else echo /dev/null; fi"}
	plan := steps[i]
	plan.ExtraArgs = append(slices.Clip(plan.ExtraArgs), "-var-file=$WORKSPACE_VAR_FILE")
	return slices.Concat(steps[:i], []sluiceStep{find, plan}, steps[i+1:])
}
