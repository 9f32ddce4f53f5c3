package engine

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
)

// Relayed is how a command that another program asked for ended. Its output is not masked.
type Relayed struct {
	Stdout, Stderr []byte
	Status         int
}

// With gives the same engine with another setup.
func (c *CLI) With(setup Setup) (*CLI, error) { return newCLI(setup, c.binary) }

// In gives the same engine in another directory.
func (c *CLI) In(dir string) (*CLI, error) {
	setup := c.setup
	setup.Dir = dir
	return c.With(setup)
}

// Relay runs a command as it is given. The command's own failure is no error.
func (c *CLI) Relay(ctx context.Context, args []string) (Relayed, error) {
	var stdout, stderr bytes.Buffer
	err := c.guard(func() bool { return false }).Run(ctx, func(ctx context.Context) error {
		cmd := exec.CommandContext(ctx, c.binary.Path, args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.setup.Dir, &stdout, &stderr, c.setup.StopGrace
		return cmd.Run()
	})
	relayed := Relayed{Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}
	c.learnPrinted(args, relayed.Stdout)
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		relayed.Status, err = max(exit.ExitCode(), 1), nil
	}
	return relayed, err
}

// AddArguments gives options to every later command of that name, which
// terraform-exec has no way to do. Sluice's own options come last, and win.
func AddArguments(command string, options ...string) error {
	if len(options) == 0 {
		return nil
	}
	name := "TF_CLI_ARGS_" + command
	words := []string{os.Getenv(name)}
	for _, option := range options {
		words = append(words, "'"+strings.ReplaceAll(option, "'", `'"'"'`)+"'")
	}
	return os.Setenv(name, strings.Join(words, " "))
}
