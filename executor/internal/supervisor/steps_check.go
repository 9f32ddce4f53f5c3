package supervisor

import (
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// checkWorkflow refuses, before any step has run, what the plan and apply stages cannot do.
func checkWorkflow(s runspec.Spec) error {
	w := s.Stack.Workflow
	plans, applies := hasStep(w.Plan, stack.StepPlan), hasStep(w.Apply, stack.StepApply)
	readsFlags := slices.ContainsFunc(w.Plan, func(step stack.Step) bool { return strings.Contains(step.Script.Command, "COMMENT_ARGS") })
	var why string
	switch {
	case !inOrder(w.Plan, stack.StepInit, stack.StepPlan):
		why = "may have only one init and then one plan as the built-in steps of its plan stage, besides show"
	case !inOrder(w.Apply, stack.StepInit, stack.StepApply):
		why = "may have only one init and then one apply as the built-in steps of its apply stage, besides show; only a plan that was shown is applied"
	case s.Stack.Terragrunt && !plans && (applies || hasStep(w.Plan, stack.StepInit)):
		why = "has no built-in plan, which a Terragrunt unit needs for a built-in init or apply; use run steps for those too"
	case s.Op == runspec.Inspect && !hasStep(w.Plan, stack.StepInit, stack.StepPlan):
		why = "has no built-in init or plan, so Sluice cannot read the stack's state"
	case s.Op == runspec.Inspect:
	case (!plans || appliesByScript(w)) && (s.Flags.Jobs || !reflect.ValueOf(s.Stack.OneShot).IsZero()):
		why = "lacks the built-in plan or apply, which --jobs and one_shot need"
	case !plans && !readsFlags && len(s.Flags.Words()) > 0:
		name, _, _ := strings.Cut(s.Flags.Words()[0], "=")
		why = "would ignore " + name + ", since it has no built-in plan and no step mentions COMMENT_ARGS; plan without flags"
	}
	if why != "" {
		return failure.New("the workflow %q %s", w.Name, why)
	}
	return nil
}

// inOrder reports whether the steps that drive the engine are among kinds, each once and in that order.
func inOrder(steps []stack.Step, kinds ...stack.StepKind) bool {
	for _, step := range steps {
		if slices.Contains([]stack.StepKind{stack.StepRun, stack.StepEnv, stack.StepMultiEnv, stack.StepShow}, step.Kind) {
			continue
		}
		i := slices.Index(kinds, step.Kind)
		if i < 0 {
			return false
		}
		kinds = kinds[i+1:]
	}
	return true
}

// appliesByScript reports whether the workflow leaves the apply to its run steps.
func appliesByScript(w *stack.Workflow) bool {
	return w != nil && !hasStep(w.Apply, stack.StepApply) && hasStep(w.Apply, stack.StepRun)
}
