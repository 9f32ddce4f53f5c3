package terragrunt

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/contain"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/process"
)

// strayPatience is how long Terragrunt's output may stay open after its end.
const strayPatience = time.Second

// Setup is where Terragrunt runs.
type Setup struct {
	// Dir is the unit's directory.
	Dir     string
	Environ []string
	Log     *output.Log
	// Engine gets the calls, one at a time. Its error ends Terragrunt at once.
	Engine func(Call) (Answer, error)
}

// Run runs one command. When ctx ends, a call in progress may finish, and then
// Terragrunt is killed with its hooks. It is for supervisors only.
func (p Program) Run(ctx context.Context, setup Setup, args ...string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	standIn, err := Listen(ctx)
	if err != nil {
		return failure.Wrap(err, "cannot prepare for terragrunt")
	}
	defer standIn.Close()

	said := setup.Log.Stream()
	cmd := exec.CommandContext(context.WithoutCancel(ctx), p.Path, args...)
	cmd.Dir, cmd.Env = setup.Dir, append(p.environ(setup.Environ, standIn.Program), SocketVariable+"="+standIn.Socket, "PWD="+setup.Dir)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = said, said, strayPatience
	setup.Log.Printf("terragrunt %s", args[0])
	if err := contain.Child(cmd.Start); err != nil {
		return failure.Wrap(err, "cannot start terragrunt")
	}
	exited := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		standIn.Close() // This ends Serve.
		exited <- err
	}()

	stopped := standIn.Serve(ctx, func(call Call) (Answer, error) {
		call.Caller = cmd.Process.Pid
		return setup.Engine(call)
	})
	if stopped != nil {
		process.KillAll()
	}
	err = <-exited
	said.Close()
	switch {
	case stopped != nil:
		return stopped
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	}
	return failure.Wrap(errors.New(said.Text()), "terragrunt %s failed%s", args[0], reasonIn(said.Text()))
}

// reasonIn words the failures that are known, without any of Terragrunt's text,
// which can quote values.
func reasonIn(text string) string {
	for _, known := range []struct{ sign, reason string }{
		{"but detected no outputs", "a dependency has no outputs yet"},
		{"prevent_destroy", "the unit has prevent_destroy"},
		{"not defined: " + Marker, "the unit's terraform_binary or engine takes the place of the engine that Sluice chose; remove it"},
	} {
		if strings.Contains(text, known.sign) {
			return ": " + known.reason
		}
	}
	return ""
}
