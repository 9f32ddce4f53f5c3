package supervisor

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/variables"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// editStage returns the workflow's steps for the edit, and the kind of the built-in one that makes it.
func editStage(s runspec.Spec) ([]stack.Step, stack.StepKind, error) {
	w := s.Stack.Workflow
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

// editWorkflow opens the state as the plan stage does.
func (r *run) editWorkflow(ctx context.Context, cli *engine.CLI, source checkout.Stack) error {
	steps, kind, err := editStage(r.Spec)
	if err != nil {
		return err
	}
	if err := r.beginSteps(cli, source, r.Spec.Stack); err != nil {
		return err
	}
	r.passOperands()
	p := &planStage{run: r, source: source, asked: r.Spec}
	// A step may print a secret before a built-in one has read the variables. Any error comes up there.
	early, _ := variables.Prepare(source.Dir(), r.Spec.Stack, r.Spec.Flags, r.dir.VarFile())
	r.concealInputs(r.Spec.Stack, early)
	r.clock.enter("steps")
	if !hasStep(steps, kind) {
		return p.editByScript(ctx, steps)
	}

	edited := false
	err = r.runStage(ctx, steps, func(step stack.Step) error {
		defer r.clock.enter("steps")
		if step.Kind == stack.StepInit {
			return p.builtIn(ctx, step)
		}
		err := p.editStep(ctx, step)
		edited = err == nil
		return err
	})
	if edited && err != nil {
		r.log.Printf("%s", failure.Text(err))
		r.warn("The state was changed, but a later step of the workflow failed or was stopped; see the log.")
		return nil
	}
	return err
}

func (p *planStage) editStep(ctx context.Context, step stack.Step) error {
	if err := p.source.CheckFiles("var file", p.asked.Stack.VarFiles); err != nil {
		return err
	}
	extra, err := p.stepArguments(step, p.source)
	if err != nil {
		return err
	}
	if extra.LockTimeout != nil {
		p.LockTimeout = *extra.LockTimeout
	}
	if extra.Flags.Parallelism > 0 {
		extra.Options = append(extra.Options, "-parallelism="+strconv.Itoa(extra.Flags.Parallelism))
	}
	if p.Spec = withExtra(p.Spec, extra); p.Spec.Stack.Terragrunt {
		// Terragrunt's environment takes the place of this process's.
		environ := os.Environ()
		return cmp.Or(p.editUnit(ctx, p.stage.cli, p.source, extra.Options), environment.Replace(environ))
	}
	inputs, err := p.shareVariables(p.Spec.Stack)
	if err != nil {
		return err
	}
	if err := p.confirmState(ctx); err != nil {
		return err
	}
	return p.withBackup(ctx, p.stage.cli, p.source, *p.state, func() error { return p.editIn(ctx, p.stage.cli, inputs, extra.Options) })
}

// editByScript takes all steps after the built-in init for the change.
func (p *planStage) editByScript(ctx context.Context, steps []stack.Step) error {
	opening := len(stepsBefore(steps, stack.StepInit)) + 1
	if err := p.runStage(ctx, steps[:opening], func(step stack.Step) error { return p.builtIn(ctx, step) }); err != nil {
		return err
	}
	// The steps that are done keep their places, so that errors give the others' numbers.
	rest := slices.Concat(slices.Repeat([]stack.Step{{Kind: stack.StepInit}}, opening), steps[opening:])
	return p.withBackup(ctx, p.stage.cli, p.source, *p.state, func() error {
		p.clock.enter("steps")
		return p.runStage(ctx, rest, func(stack.Step) error { return nil })
	})
}

// passOperands gives steps the addresses and the ID in COMMENT_ARGS, escaped as a plan's flags are.
func (r *run) passOperands() {
	var words []string
	for _, word := range job.EditOperands(r.Spec) {
		words = append(words, `\`+strings.Join(strings.Split(word, ""), `\`))
	}
	for i, v := range r.stage.vars {
		if v.Name == "COMMENT_ARGS" {
			r.stage.vars[i].Value = strings.Join(words, ",")
		}
	}
}
