package atlantis

import (
	"regexp"
	"slices"
	"strings"
)

func hasStep(steps []sluiceStep, kinds ...string) bool {
	return slices.ContainsFunc(steps, func(step sluiceStep) bool { return slices.Contains(kinds, step.kind) })
}

var optionName = regexp.MustCompile(`^--?([a-z][a-z-]*)(?:=|$)`)

// nameLimits tells of the steps that Atlantis runs and Sluice may refuse, though only when they run.
func (r stepReader) nameLimits(own string, source stage, steps []sluiceStep) {
	line := 0
	if len(source.Steps) > 0 {
		line = source.Steps[0].Line
	}
	switch {
	case own == "apply" && !hasStep(steps, "apply", "run"):
		r.add(Dropped, line, "apply: a stage with no step that applies fails, where Atlantis reports success")
	case (own == "import" || own == "state_rm") && !hasStep(steps, own):
		r.add(Note, line, "%s: a stage of run steps is refused without the built-in init, and always for a Terragrunt unit", own)
	}
	for _, step := range steps {
		switch {
		case step.kind != "env" || !hasStep(steps, builtInSteps...):
		case step.Name == "TF_DATA_DIR" || strings.HasPrefix(step.Name, "TF_CLI_ARGS"):
			r.add(Dropped, line, "env: %s cannot be set beside built-in steps, so the stage fails; remove it, and give options as extra_args", step.Name)
		case step.Name == "TF_WORKSPACE":
			r.add(Dropped, line, "env: beside built-in steps, a TF_WORKSPACE other than the stack's fails the stage; set the project's workspace")
		}
		for _, arg := range step.ExtraArgs {
			if match := optionName.FindStringSubmatch(arg); match != nil && !slices.Contains([]string{"var", "var-file", "backend-config"}, match[1]) {
				r.add(Note, line, "extra_args: only the options in docs/workflows.md are allowed; check that it lists -%s for %s", match[1], step.kind)
			}
		}
	}
}
