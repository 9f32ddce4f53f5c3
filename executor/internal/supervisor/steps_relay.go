package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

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

// watchEngine has the launcher ask the stage's beforeEngine, in a step that is given vars and until stop.
func (r *run) watchEngine(ctx context.Context) (vars []stack.Setting, stop func(), err error) {
	if r.stage.beforeEngine == nil {
		return nil, func() {}, nil
	}
	standIn, err := terragrunt.Listen(ctx)
	if err != nil {
		return nil, nil, err
	}
	answer := func(call terragrunt.Call) (terragrunt.Answer, error) { //nolint:unparam // An error would end the whole run.
		if err := r.stage.beforeEngine(call); err != nil {
			line, _, _ := strings.Cut(err.Error(), "\n")
			return terragrunt.Answer{Status: 1, Stderr: []byte("Sluice has refused this command: " + line + "\n")}, nil
		}
		return terragrunt.Answer{}, nil
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		defer standIn.Close() // A launcher that gets no answer starts no engine.
		if err := sandbox.Writing(r.temp, func() error { return standIn.Serve(ctx, answer) }); err != nil && ctx.Err() == nil {
			r.log.Printf("cannot check the engine commands of this step: %v", err)
		}
	})
	vars = []stack.Setting{{Name: stepStandInVariable, Value: standIn.Program}, {Name: stepSocketVariable, Value: standIn.Socket}}
	return vars, func() { standIn.Close(); serving.Wait() }, nil
}

// asCalled calls use with an engine that has the directory, environment and variables of a step's own command.
func (r *run) asCalled(call terragrunt.Call, use func(*engine.CLI) error) (err error) {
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
	cli, err := r.stage.cli.With(engine.Setup{Dir: call.Dir, Log: r.log, StopGrace: r.StopGrace})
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

// refreshRelay starts the relay anew if it is stale: its providers get the environment of its start.
func (r *run) refreshRelay(ctx context.Context) error {
	stale, record := r.stage.staleRelay, r.relayed
	if r.stage.staleRelay = false; !stale || r.relay == nil {
		return nil
	}
	if err := r.dropRelay(); err != nil {
		return err
	}
	return r.relayForSteps(ctx, record)
}

func (r *run) relayForSteps(ctx context.Context, record relayRecord) error {
	store := providers.Shared(r.cache())
	if whole, err := store.Keep(ctx, record.Packages); !whole {
		return failure.Wrap(err, "a provider of the stack is damaged or gone; plan again")
	}
	if err := r.relayProviders(ctx, store, r.stage.dir, record.Packages); err != nil {
		return failure.Wrap(err, "cannot start the provider relay")
	}
	return nil
}

func (r *run) dropRelay() error {
	if r.relay == nil {
		return nil
	}
	r.closeRelay()
	r.relay, r.relayed = nil, relayRecord{}
	return os.Unsetenv(reattachVariable)
}
