package engine

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"
)

// CanRefreshOnly reports whether the engine can do Vanished.
func (c *CLI) CanRefreshOnly() bool { return c.binary.atLeast("0.15.4") }

// Vanished follows an apply, and gives those of the addresses, and of what they
// depend on, that are in the state and no longer exist. It writes no state.
// stateFile is the apply's, and varFiles are the plan's.
func (c *CLI) Vanished(ctx context.Context, addresses []string, stateFile string, varFiles []string) ([]string, error) {
	options := []tfexec.PlanOption{
		tfexec.RefreshOnly(true),
		tfexec.Lock(false),
		tfexec.State(stateFile), //nolint:staticcheck // The apply has put the state there with the same flag.
	}
	for _, file := range varFiles {
		options = append(options, tfexec.VarFile(file))
	}
	for _, address := range addresses {
		options = append(options, tfexec.Target(address))
	}
	var vanished []string
	stderr := c.setup.Log.Stream()
	// Its warning about -target and its summary would read as the apply's.
	events := &eventReader{stdout: c.setup.Log.Unlogged(), stderr: stderr, onEvent: func(event Event) {
		if event.Kind == Drift && event.Action == tfjson.ActionDelete {
			vanished = append(vanished, event.Address)
		}
	}}
	err := c.run(ctx, command{name: "plan -refresh-only", stdout: events.stdout, stderr: stderr}, func(ctx context.Context) error {
		defer events.flush()
		_, err := c.tf.PlanJSON(ctx, events, options...)
		return err
	})
	return vanished, err
}

// PullBase is PullState before an apply. The variables are the plan's, as for ShareVarFiles.
func (c *CLI) PullBase(ctx context.Context, varFiles []string, constants bool) (state []byte, err error) {
	err = c.WithVarFiles(varFiles, constants, func() (err error) {
		state, err = c.PullState(ctx)
		return err
	})
	return state, err
}

// WithVarFiles is ShareVarFiles for the commands that use runs, and no later ones.
func (c *CLI) WithVarFiles(varFiles []string, constants bool, use func() error) (err error) {
	// An engine that a provisioner starts later must not inherit them.
	before := os.Environ()
	defer func() {
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); !slices.Contains(before, entry) {
				err = errors.Join(err, os.Unsetenv(name))
			}
		}
		for _, entry := range before {
			if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TF_CLI_ARGS_") {
				err = errors.Join(err, os.Setenv(name, value))
			}
		}
	}()
	if err := c.ShareVarFiles(varFiles, constants); err != nil {
		return err
	}
	return use()
}
