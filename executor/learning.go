package executor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sensitive"
)

// engineCallsName is the file beside the steps' engine, to which that adds its directory whenever a command may read a state.
const engineCallsName = "engine-calls"

// noteEngineCall is the part of the engine's launcher that does so.
const noteEngineCall = `case $1 in
init | version | -v | -version | --version | fmt | validate | get | workspace) ;;
-chdir=*) (cd "${1#-chdir=}" && pwd) >>"${0%/*}/` + engineCallsName + `" ;;
*) pwd >>"${0%/*}/` + engineCallsName + `" ;;
esac 2>/dev/null
`

// holdEngineOutput holds a step's output back from when it starts an engine. The function
// that it returns is for the step's end, and learns the secrets of the plans and states that the step has used.
func (r *run) holdEngineOutput(ctx context.Context, stream *output.ScriptStream) (learn func()) {
	calls := filepath.Join(r.stepsBin(), engineCallsName)
	if r.stage.cli == nil {
		return func() {}
	}
	_ = os.Remove(calls) // At worst more is held and read than need be.
	stream.HoldOnce(output.NoKeys, func() bool { return disk.Exists(calls) })
	return func() {
		stream.EndLine()
		text, _ := os.ReadFile(calls) // Most steps start no engine.
		ctx, cancel := engine.ToLearn(ctx)
		defer cancel()
		for _, dir := range slices.Compact(slices.Sorted(strings.Lines(string(text)))) {
			r.learnFromStepIn(ctx, strings.TrimSuffix(dir, "\n"))
		}
		if ctx.Err() != nil && stream.SawProgress() {
			stream.Withhold(func(string) bool { return false })
			stream.Note("[Sluice left out the engine's messages, since it was stopped before it could learn which values in them are sensitive]")
		}
	}
}

// learnFromStepIn reads what it can. The step may have removed its directory, or had credentials of its own.
func (r *run) learnFromStepIn(ctx context.Context, dir string) {
	cli, err := r.engineIn(dir)
	if err != nil {
		return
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
