package engine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/output"
)

// EditOptions are those of a command that changes the state without a plan.
type EditOptions struct {
	// ExtraArgs come before Sluice's own options, which win.
	ExtraArgs   []string
	LockTimeout time.Duration
}

// Import adds an object to the state, under the backend's lock.
func (c *CLI) Import(ctx context.Context, address, id string, varFiles []string, o EditOptions) error {
	options := []string{"-input=false"}
	for _, file := range varFiles {
		options = append(options, "-var-file="+file)
	}
	return c.edit(ctx, "import", o, varFiles, options, address, id)
}

// Remove has the state forget the addresses, under the backend's lock.
func (c *CLI) Remove(ctx context.Context, addresses []string, o EditOptions) error {
	// These are the variables that ShareVarFiles has given out.
	if err := os.Setenv("TF_CLI_ARGS_state_rm", os.Getenv("TF_CLI_ARGS_state_pull")); err != nil {
		return err
	}
	return c.edit(ctx, "state rm", o, nil, nil, addresses...)
}

// WouldRemove gives the instances that Remove would take.
func (c *CLI) WouldRemove(ctx context.Context, addresses []string) ([]string, error) {
	printed, _, err := c.stateCommand(ctx, "state rm", c.setup.Log.Stream(), nil, slices.Concat([]string{"-dry-run", "-lock=false", "--"}, addresses)...)
	if failed, ok := errors.AsType[*Error](err); ok && strings.Contains(failed.stderr, "No matching objects found") {
		return nil, nil
	}
	var instances []string
	for line := range strings.Lines(string(printed)) {
		if instance, ok := strings.CutPrefix(strings.TrimSpace(line), "Would remove "); ok {
			instances = append(instances, instance)
		}
	}
	return instances, err
}

func (c *CLI) edit(ctx context.Context, name string, o EditOptions, varFiles, options []string, operands ...string) error {
	args := slices.Concat(strings.Fields(name), o.ExtraArgs, options,
		[]string{"-no-color", "-lock=true", "-lock-timeout=" + o.LockTimeout.String(), "--"}, operands)
	stdout, stderr := c.setup.Log.Stream(), c.setup.Log.Stream()
	stdout.Hold(output.NoKeys)
	stderr.Hold(output.NoKeys)
	learn := func(ctx context.Context, _ *Error) error { return c.LearnState(ctx, varFiles) }
	return c.run(ctx, command{name: name, stdout: stdout, stderr: stderr, learn: learn}, func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, c.binary.Path, args...)
		cmd.Env = append(slices.DeleteFunc(os.Environ(), withheld.MatchString), "TF_IN_AUTOMATION=1", "TF_INPUT=0")
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.setup.Dir, stdout, stderr, c.setup.StopGrace
		return cmd.Run()
	})
}

// Died reports whether err is of an engine that had no chance to save its state and release its lock.
func Died(err error) bool {
	failed, ok := errors.AsType[*Error](err)
	return ok && failed.disorderly()
}
