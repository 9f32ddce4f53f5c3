package supervisor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sensitive"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// learnUpstreamOutputs is for a run to which a prepare hook or a step may have copied
// the outputs of its upstream stacks, so that no data source tells where they are from.
func (r *run) learnUpstreamOutputs(ctx context.Context, cli *engine.CLI, spec runspec.Spec) {
	if !spec.Prepared && spec.Stack.Workflow == nil {
		return
	}
	for _, def := range spec.Upstream {
		var err error
		if kind, config := backend.Config(filepath.Join(r.planDir.Checkout(), def.Dir), def); (stack.Backend{Type: kind}).Local() {
			_, err = r.readKept(ctx, spec.Source.Repo, def)
		} else {
			err = cli.LearnOutputs(ctx, kind, def.Workspace, config)
		}
		if err != nil {
			r.log.Printf("cannot read the outputs of %s, so copies of the sensitive ones are not masked: %v", def.Name, err)
		}
	}
}

// engineCallsName is the file beside the steps' engine, to which that adds
// a line with its workspace and its directory whenever a command may read a state.
const engineCallsName = "engine-calls"

// noteEngineCall is the part of the engine's launcher that does so.
const noteEngineCall = `case $1 in
init | version | -v | -version | --version | fmt | validate | get | workspace) ;;
*) (case $1 in -chdir=*) CDPATH= cd -- "${1#-chdir=}" ;; esac && printf '%s %s\n' "$TF_WORKSPACE" "$PWD") >>"${0%/*}/` + engineCallsName + `" ;;
esac 2>/dev/null
`

// holdEngineOutput holds a step's output back from when it starts an engine. The function
// that it returns is for the step's end, and learns the secrets of the plans and states that the step has used.
func (r *run) holdEngineOutput(ctx context.Context, stream *output.ScriptStream) (learn func()) {
	if r.stage.cli == nil {
		return func() {}
	}
	calls := filepath.Join(r.stepsBin(), engineCallsName)
	_ = os.Remove(calls) // At worst more is held and read than need be.
	stream.HoldOnce(output.NoKeys, func() bool { return disk.Exists(calls) })
	return func() {
		stream.EndLine()
		text, _ := os.ReadFile(calls) // Most steps start no engine.
		ctx, cancel := engine.ToLearn(ctx)
		defer cancel()
		for _, call := range slices.Compact(slices.Sorted(strings.Lines(string(text)))) {
			workspace, dir, _ := strings.Cut(strings.TrimSuffix(call, "\n"), " ")
			r.learnFromStepIn(ctx, dir, workspace)
		}
		if ctx.Err() != nil && stream.SawProgress() {
			stream.Withhold(func(string) bool { return false })
			stream.Note("[Sluice left out the engine's messages, since it was stopped before it could learn which values in them are sensitive]")
		}
	}
}

// learnFromStepIn reads what it can. The step may have removed its directory, or had credentials of its own.
func (r *run) learnFromStepIn(ctx context.Context, dir, workspace string) {
	cli, err := r.engineIn(dir)
	if err != nil {
		return
	}
	// Sluice's own commands are not given TF_WORKSPACE.
	if selected := cli.Selected(); workspace != "" && workspace != selected && disk.Exists(filepath.Join(dir, ".terraform")) {
		_ = cli.Select(workspace)
		defer func() { _ = cli.Select(selected) }()
	}
	if file := r.planDir.PlanFile(); disk.Exists(file) {
		_, _ = cli.ShowSaved(ctx, file, nil)
	}
	if text, err := os.ReadFile(r.showFile()); err == nil {
		_, _ = cli.LearnShown(ctx, text, r.planDir.PlanFile())
	}
	_ = cli.LearnState(ctx, nil)
	if text, err := os.ReadFile(filepath.Join(dir, rundir.ErroredState)); err == nil {
		sensitive.StateFile(r.log.Masker(), text)
	}
}
