package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// defaultWorkflow is that of a stack which names none.
var defaultWorkflow = &stack.Workflow{
	Name:    "default",
	Plan:    []stack.Step{{Kind: stack.StepInit}, {Kind: stack.StepPlan}},
	Apply:   []stack.Step{{Kind: stack.StepApply}},
	Import:  []stack.Step{{Kind: stack.StepInit}, {Kind: stack.StepImport}},
	StateRm: []stack.Step{{Kind: stack.StepInit}, {Kind: stack.StepStateRm}},
}

func workflowOf(def stack.Definition) *stack.Workflow { return cmp.Or(def.Workflow, defaultWorkflow) }

// workflow takes a run through the steps of one stage.
type workflow struct {
	*run
	gate     *gateway
	launcher *launcher
	name     string
	stages   *stack.Workflow
	// custom is false for the default workflow, whose steps need nothing set up.
	custom bool
	// vars are Sluice's own variables for steps.
	vars []stack.Setting
	// builtIn is set if the workflow has a step that drives the engine.
	builtIn bool
	// step names the step in progress.
	step string
	// shown is the output of each run step so far.
	shown []string
	// onLine, if set, sees all that run steps print, unmasked.
	onLine func(string)
	// beforeRun, if set, precedes each run step.
	beforeRun func() error
}

// newWorkflow takes a gateway that has its engine, and the stack whose steps will run.
func newWorkflow(g *gateway, def stack.Definition) (*workflow, error) {
	stages := workflowOf(def)
	w := &workflow{run: g.run, gate: g, launcher: &launcher{gateway: g}, name: stages.Name, stages: stages, custom: def.Workflow != nil}
	if !w.custom {
		return w, nil
	}
	w.builtIn = w.Spec.Op.EditsState() || hasStep(slices.Concat(stages.Plan, stages.Apply), stack.StepInit, stack.StepPlan, stack.StepApply)
	binary := g.cli.Binary()
	program := filepath.Join(w.stepsBin(), string(binary.Engine))
	w.vars = []stack.Setting{
		{Name: "WORKSPACE", Value: def.Workspace}, {Name: "PROJECT_NAME", Value: def.Name}, {Name: "REPO_REL_DIR", Value: def.Dir},
		{Name: "PLANFILE", Value: w.planDir.PlanFile()}, {Name: "SHOWFILE", Value: w.showFile()}, {Name: "COMMENT_ARGS", Value: commentArgs(w.Spec)},
		{Name: "ENGINE_NAME", Value: string(binary.Engine)}, {Name: "ENGINE_VERSION", Value: binary.Version}, {Name: "ENGINE_PATH", Value: program},
	}
	script := []byte(engineLauncher(binary.Path, g.source.Dir()))
	err := errors.Join(w.unshareCaches(), os.MkdirAll(w.stepsBin(), 0o700), os.WriteFile(program, script, 0o700), os.WriteFile(program+binary.Version, script, 0o700))
	if err != nil {
		return nil, failure.Wrap(err, "cannot prepare the engine for the workflow's steps")
	}
	return w, nil
}

// timeSteps counts the time from here on for the workflow's own steps, if it can have any.
func (w *workflow) timeSteps() {
	if w.custom {
		w.clock.enter("steps")
	}
}

// concealEarly is for a step that prints a secret before a built-in one has read the variables. Any error comes up there.
func (w *workflow) concealEarly() (early variables.Inputs) {
	if w.custom {
		early, _ = variables.Prepare(w.gate.source.Dir(), w.Spec.Stack, w.Spec.Flags, w.dir.VarFile())
		w.concealInputs(w.Spec.Stack, early)
	}
	return early
}

var programName = regexp.MustCompile(`^[\w./-]{1,40}$`)

func hasStep(steps []stack.Step, kinds ...stack.StepKind) bool {
	return slices.ContainsFunc(steps, func(s stack.Step) bool { return slices.Contains(kinds, s.Kind) })
}

func hasCommands(steps []stack.Step) bool {
	return slices.ContainsFunc(steps, func(s stack.Step) bool { return s.Script.Command != "" })
}

// stepsBefore returns the steps ahead of the first of that kind, or all.
func stepsBefore(steps []stack.Step, kind stack.StepKind) []stack.Step {
	if i := slices.IndexFunc(steps, func(s stack.Step) bool { return s.Kind == kind }); i >= 0 {
		return steps[:i]
	}
	return steps
}

// unshareCaches keeps the programs that steps start from the caches that the
// server's own settings name, which every run would both write and execute.
func (w *workflow) unshareCaches() error {
	errs := []error{terragrunt.UnshareCaches(), os.MkdirAll(w.stepsPluginCache(), 0o700)}
	if os.Getenv(providers.CacheVariable) != "" {
		errs = append(errs, os.Setenv(providers.CacheVariable, w.stepsPluginCache()))
	}
	return errors.Join(errs...)
}

func (w *workflow) stepsPluginCache() string { return w.planDir.OtherPluginCache("steps") }

// runStage takes the steps in order, until one fails. Those that drive the engine are left to builtIn.
func (w *workflow) runStage(ctx context.Context, steps []stack.Step, builtIn func(stack.Step) error) error {
	for i, step := range steps {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		w.step = fmt.Sprintf("step %d (%s) of the workflow %q", i+1, describeStep(step), w.name)
		own := slices.Contains([]stack.StepKind{stack.StepRun, stack.StepEnv, stack.StepMultiEnv}, step.Kind)
		w.exposed = w.exposed || own
		if own || len(step.ExtraArgs) > 0 {
			w.gate.unchanged = nil
		}
		var err error
		switch step.Kind {
		case stack.StepRun:
			err = w.commandStep(ctx, step)
		case stack.StepEnv, stack.StepMultiEnv:
			err = w.setVariables(ctx, step)
		default:
			if err = w.gate.providers.refreshRelay(ctx, w.gate.source.Dir()); err == nil {
				err = builtIn(step)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// describeStep returns no more of a command than its program, since the rest can hold values.
func describeStep(step stack.Step) string {
	if step.Kind == stack.StepEnv {
		return "env " + step.Name
	}
	if words := strings.Fields(step.Script.Command); len(words) > 0 && programName.MatchString(words[0]) {
		return string(step.Kind) + " " + words[0]
	}
	return string(step.Kind)
}

func (w *workflow) commandStep(ctx context.Context, step stack.Step) error {
	if w.beforeRun != nil {
		if err := w.beforeRun(); err != nil {
			return err
		}
	}
	shown, err := w.runStep(ctx, step, nil)
	if shown != "" {
		w.shown = append(w.shown, shown)
	}
	return err
}

func (w *workflow) runStep(ctx context.Context, step stack.Step, capture func(string) error) (string, error) {
	if err := w.gate.providers.refreshRelay(ctx, w.gate.source.Dir()); err != nil {
		return "", err
	}
	defer w.gate.providers.endProviders()
	w.log.Printf("%s", w.step)
	options := scriptOptions{name: w.step, hide: step.Hide, redact: step.Redact, capture: capture}
	options.relayed, options.hold = w.gate.providers.relay != nil, w.launcher.holdEngineOutput
	if capture == nil {
		options.onLine = w.onLine
	}
	vars, stop, err := w.launcher.watchEngine(ctx)
	if err != nil {
		return "", failure.Wrap(err, "cannot prepare for %s", w.step)
	}
	defer stop()
	return w.runScript(ctx, w.gate.source.Dir(), step.Script, append(w.stepVariables(), vars...), options)
}

// refuseStep is the error of the step in progress.
func (w *workflow) refuseStep(format string, args ...any) error {
	return failure.New("%s %s", w.step, fmt.Sprintf(format, args...))
}

// showStep writes the JSON of the plan, which was made in dir.
func (w *workflow) showStep(ctx context.Context, dir string) error {
	if !disk.Exists(w.planDir.PlanFile()) {
		return w.refuseStep("has no plan to show; put it after the step that writes $PLANFILE")
	}
	cli, err := w.gate.engineIn(dir)
	if err != nil {
		return err
	}
	text, err := cli.ShowJSON(ctx, w.planDir.PlanFile())
	if err != nil {
		return err
	}
	return disk.WriteFile(w.showFile(), text)
}

// checkWorkflow refuses, before any step has run, what the plan and apply stages cannot do.
func checkWorkflow(s runspec.Spec) error {
	w := workflowOf(s.Stack)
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

// editStage returns the workflow's steps for the edit, and the kind of the built-in one that makes it.
func editStage(s runspec.Spec) ([]stack.Step, stack.StepKind, error) {
	w := workflowOf(s.Stack)
	steps, kind := w.Import, stack.StepImport
	if s.Op == runspec.StateRm {
		steps, kind = w.StateRm, stack.StepStateRm
	}
	afterInit := steps[len(stepsBefore(steps, stack.StepInit)):]
	var why string
	switch {
	case !inOrder(steps, stack.StepInit, kind) || hasStep(steps, stack.StepShow):
		why = "may have only one init and then one " + string(kind) + " as its built-in steps"
	case hasStep(steps, kind):
		return steps, kind, nil
	case !hasStep(steps, stack.StepRun):
		why = "has no step that changes the state; add the built-in one"
	case s.Stack.Terragrunt || !hasStep(afterInit, stack.StepRun):
		why = "gives Sluice no way to copy the state first; use the built-in init and " + string(kind)
	default:
		return steps, kind, nil
	}
	return nil, kind, failure.New("the %s stage of the workflow %q %s", kind, w.Name, why)
}
