package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// stage is what the steps of one run share.
type stage struct {
	workflow string
	cli      *engine.CLI
	dir      string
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
	// staleRelay is set once the relay's providers would lack a variable.
	staleRelay bool
	// exposed is set once anything that the repository chose may have run, or has set a variable.
	exposed bool
	// beforeRun, if set, precedes each run step.
	beforeRun func() error
	// beforeEngine, if set, can refuse a plan, an apply or a destroy that a step is about to start.
	beforeEngine func(terragrunt.Call) error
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

func (r *run) showFile() string { return filepath.Join(r.planDir.Work(), "show.json") }

func (r *run) stepsBin() string { return filepath.Join(r.planDir.Work(), "steps-bin") }

// beginSteps must precede runStage. def is the stack whose steps will run in dir.
func (r *run) beginSteps(cli *engine.CLI, dir checkout.Stack, def stack.Definition) error {
	binary := cli.Binary()
	name := string(binary.Engine)
	r.stage = stage{cli: cli, dir: dir.Dir(), builtIn: true, exposed: r.stage.exposed, vars: []stack.Setting{
		{Name: "WORKSPACE", Value: def.Workspace}, {Name: "PROJECT_NAME", Value: def.Name}, {Name: "REPO_REL_DIR", Value: def.Dir},
		{Name: "PLANFILE", Value: r.planDir.PlanFile()}, {Name: "SHOWFILE", Value: r.showFile()}, {Name: "COMMENT_ARGS", Value: commentArgs(r.Spec)},
		{Name: "ENGINE_NAME", Value: name}, {Name: "ENGINE_VERSION", Value: binary.Version}, {Name: "ENGINE_PATH", Value: filepath.Join(r.stepsBin(), name)},
	}}
	if w := def.Workflow; w != nil {
		r.stage.workflow = w.Name
		r.stage.builtIn = r.Spec.Op == runspec.Import || r.Spec.Op == runspec.StateRm || hasStep(slices.Concat(w.Plan, w.Apply), stack.StepInit, stack.StepPlan, stack.StepApply)
	}
	launcher := []byte(engineLauncher(binary.Path, dir.Dir()))
	err := errors.Join(r.unshareCaches(), os.MkdirAll(r.stepsBin(), 0o700),
		os.WriteFile(filepath.Join(r.stepsBin(), name), launcher, 0o700), os.WriteFile(filepath.Join(r.stepsBin(), name+binary.Version), launcher, 0o700))
	if err != nil {
		return failure.Wrap(err, "cannot prepare the engine for the workflow's steps")
	}
	return nil
}

// unshareCaches keeps the programs that steps start from the caches that the
// server's own settings name, which every run would both write and execute.
func (r *run) unshareCaches() error {
	errs := []error{terragrunt.UnshareCaches(), os.MkdirAll(r.stepsPluginCache(), 0o700)}
	if os.Getenv(providers.CacheVariable) != "" {
		errs = append(errs, os.Setenv(providers.CacheVariable, r.stepsPluginCache()))
	}
	return errors.Join(errs...)
}

func (r *run) stepsPluginCache() string { return r.planDir.OtherPluginCache("steps") }

// runStage takes the steps in order, until one fails. Those that drive the engine are left to builtIn.
func (r *run) runStage(ctx context.Context, steps []stack.Step, builtIn func(stack.Step) error) error {
	for i, step := range steps {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.stage.step = fmt.Sprintf("step %d (%s) of the workflow %q", i+1, describeStep(step), r.stage.workflow)
		r.stage.exposed = r.stage.exposed || slices.Contains([]stack.StepKind{stack.StepRun, stack.StepEnv, stack.StepMultiEnv}, step.Kind)
		var err error
		switch step.Kind {
		case stack.StepRun:
			err = r.commandStep(ctx, step)
		case stack.StepEnv, stack.StepMultiEnv:
			err = r.setVariables(ctx, step)
		default:
			if err = r.refreshRelay(ctx); err == nil {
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

func (r *run) commandStep(ctx context.Context, step stack.Step) error {
	if r.stage.beforeRun != nil {
		if err := r.stage.beforeRun(); err != nil {
			return err
		}
	}
	shown, err := r.runStep(ctx, step, nil)
	if shown != "" {
		r.stage.shown = append(r.stage.shown, shown)
	}
	return err
}

func (r *run) runStep(ctx context.Context, step stack.Step, capture func(string) error) (string, error) {
	if err := r.refreshRelay(ctx); err != nil {
		return "", err
	}
	defer r.endProviders()
	r.log.Printf("%s", r.stage.step)
	options := scriptOptions{name: r.stage.step, hide: step.Hide, redact: step.Redact, capture: capture}
	if capture == nil {
		options.onLine = r.stage.onLine
	}
	vars, stop, err := r.watchEngine(ctx)
	if err != nil {
		return "", failure.Wrap(err, "cannot prepare for %s", r.stage.step)
	}
	defer stop()
	return r.runScript(ctx, r.stage.dir, step.Script, append(r.stepVariables(), vars...), options)
}

// refuseStep is the error of the step in progress.
func (r *run) refuseStep(format string, args ...any) error {
	return failure.New("%s %s", r.stage.step, fmt.Sprintf(format, args...))
}

// showStep writes the JSON of the plan, which was made in dir.
func (r *run) showStep(ctx context.Context, dir string) error {
	if !disk.Exists(r.planDir.PlanFile()) {
		return r.refuseStep("has no plan to show; put it after the step that writes $PLANFILE")
	}
	cli, err := r.engineIn(dir)
	if err != nil {
		return err
	}
	text, err := cli.ShowJSON(ctx, r.planDir.PlanFile())
	if err != nil {
		return err
	}
	return disk.WriteFile(r.showFile(), text)
}

func (r *run) engineIn(dir string) (*engine.CLI, error) {
	return r.stage.cli.With(engine.Setup{Dir: dir, Log: r.log, StopGrace: r.StopGrace, AfterCommand: r.endProviders, Cache: r.cache(), Scratch: r.planDir.Work()})
}
