package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/executor/internal/sensitive"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// launcher is the gateway as run steps find it. Their engine is their own child, so that they have its
// input and output, but a plan, an apply or a destroy is first handed back by the stand-in that Terragrunt gets.
type launcher struct {
	*gateway
	// check, if set, can refuse such a command.
	check func(terragrunt.Call) error
}

// These take the relay and a stand-in to the launcher, under names that no engine reads.
const (
	stepRelayVariable   = "SUPERVISED_RELAY"
	stepStandInVariable = "SUPERVISED_STAND_IN"
	stepSocketVariable  = "SUPERVISED_SOCKET"
)

// engineLauncher is the engine as steps find it. A relayed directory has no
// providers installed, so commands for that directory, and no others, get the relay.
// A plan or an apply starts only once the supervisor has seen it.
func engineLauncher(program, dir string) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'"'"'`) + "'" }
	return "#!/bin/sh\n" + noteEngineCall + fmt.Sprintf(`sluice_dir=. sluice_command=$1
case $1 in -chdir=*) sluice_dir=${1#-chdir=} sluice_command=$2 ;; esac
if [ -n "$%[1]s" ]; then
	unset %[2]s
	if [ "$sluice_command" != init ] && [ "$sluice_dir" -ef %[3]s ]; then export %[2]s="$%[1]s"; fi
fi
case ${%[5]s:+$sluice_command} in plan | apply | destroy)
	(
		[ "$1" = "$sluice_command" ] || shift
		CDPATH= cd -- "$sluice_dir" && %[7]s=$%[6]s exec "$%[5]s" "$@"
	) </dev/null || exit 1
	unset %[5]s
esac
exec %[4]s "$@"
`, stepRelayVariable, reattachVariable, quote(dir), quote(program), stepStandInVariable, stepSocketVariable, terragrunt.SocketVariable)
}

// watchEngine has the launcher ask check, in a step that is given vars and until stop.
func (l *launcher) watchEngine(ctx context.Context) (vars []stack.Setting, stop func(), err error) {
	if l.check == nil {
		return nil, func() {}, nil
	}
	standIn, err := terragrunt.Listen(ctx)
	if err != nil {
		return nil, nil, err
	}
	answer := func(call terragrunt.Call) (terragrunt.Answer, error) { //nolint:unparam // An error would end the whole run.
		if err := l.check(call); err != nil {
			line, _, _ := strings.Cut(err.Error(), "\n")
			return terragrunt.Answer{Status: 1, Stderr: []byte("Sluice has refused this command: " + line + "\n")}, nil
		}
		return terragrunt.Answer{}, nil
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		defer standIn.Close() // A launcher that gets no answer starts no engine.
		if err := sandbox.Writing(l.temp, func() error { return standIn.Serve(ctx, answer) }); err != nil && ctx.Err() == nil {
			l.log.Printf("cannot check the engine commands of this step: %v", err)
		}
	})
	vars = []stack.Setting{{Name: stepStandInVariable, Value: standIn.Program}, {Name: stepSocketVariable, Value: standIn.Socket}}
	return vars, func() { standIn.Close(); serving.Wait() }, nil
}

// asCalled calls use with an engine that has the directory, environment and variables of a step's own command.
func (l *launcher) asCalled(call terragrunt.Call, use func(*engine.CLI) error) (err error) {
	environ := os.Environ()
	defer func() { err = errors.Join(err, environment.Replace(environ)) }()
	vars := slices.DeleteFunc(call.Added(nil), func(option string) bool { return !strings.HasPrefix(option, "-var") })
	if err := errors.Join(environment.Replace(call.Environ), engine.AddArguments("plan", vars...)); err != nil {
		return err
	}
	// Replace drops this one, which the built-in steps do without.
	for _, entry := range call.Environ {
		if dir, found := strings.CutPrefix(entry, "TF_DATA_DIR="); found {
			err = os.Setenv("TF_DATA_DIR", dir)
		}
	}
	if err != nil {
		return err
	}
	cli, err := l.cli.With(engine.Setup{Dir: call.Dir, Log: l.log, StopGrace: l.StopGrace})
	if err != nil {
		return err
	}
	// OpenTofu may need these for a backend or a key.
	if cli.DecryptsWithVariables() {
		err = errors.Join(engine.AddArguments("show", vars...), engine.AddArguments("state_pull", vars...), engine.AddArguments("workspace_list", vars...))
	}
	// Sluice's own commands are not given this variable.
	if name, selected := os.Getenv("TF_WORKSPACE"), cli.Selected(); err == nil && name != "" && name != selected {
		defer func() { err = errors.Join(err, cli.Select(selected)) }()
		err = cli.Select(name)
	}
	if err != nil {
		return err
	}
	return use(cli)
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
func (l *launcher) holdEngineOutput(ctx context.Context, stream *output.ScriptStream) (learn func()) {
	calls := filepath.Join(l.stepsBin(), engineCallsName)
	_ = os.Remove(calls) // At worst more is held and read than need be.
	stream.HoldOnce(output.NoKeys, func() bool { return disk.Exists(calls) })
	return func() {
		stream.EndLine()
		text, _ := os.ReadFile(calls) // Most steps start no engine.
		ctx, cancel := engine.ToLearn(ctx)
		defer cancel()
		for _, call := range slices.Compact(slices.Sorted(strings.Lines(string(text)))) {
			workspace, dir, _ := strings.Cut(strings.TrimSuffix(call, "\n"), " ")
			l.learnFromStepIn(ctx, dir, workspace)
		}
		if ctx.Err() != nil && stream.SawProgress() {
			stream.Withhold(func(string) bool { return false })
			stream.Note("[Sluice left out the engine's messages, since it was stopped before it could learn which values in them are sensitive]")
		}
	}
}

// learnFromStepIn reads what it can. The step may have removed its directory, or had credentials of its own.
func (l *launcher) learnFromStepIn(ctx context.Context, dir, workspace string) {
	cli, err := l.engineIn(dir)
	if err != nil {
		return
	}
	// Sluice's own commands are not given TF_WORKSPACE.
	if selected := cli.Selected(); workspace != "" && workspace != selected && disk.Exists(filepath.Join(dir, ".terraform")) {
		_ = cli.Select(workspace)
		defer func() { _ = cli.Select(selected) }()
	}
	if file := l.planDir.PlanFile(); disk.Exists(file) {
		_, _ = cli.ShowSaved(ctx, file, nil)
	}
	if text, err := os.ReadFile(l.showFile()); err == nil {
		_, _ = cli.LearnShown(ctx, text, l.planDir.PlanFile())
	}
	_ = cli.LearnState(ctx, nil)
	if text, err := os.ReadFile(filepath.Join(dir, rundir.ErroredState)); err == nil {
		sensitive.StateFile(l.log.Masker(), text)
	}
}
