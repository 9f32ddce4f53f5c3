package engine

import (
	"context"
	"errors"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
)

// ShowJSON gives a saved plan's JSON as the engine prints it, with sensitive values in clear.
func (c *CLI) ShowJSON(ctx context.Context, planFile string) ([]byte, error) {
	shown, err := c.Relay(ctx, []string{"show", "-json", "-no-color", planFile})
	if c.setup.AfterCommand != nil {
		c.setup.AfterCommand()
	}
	if err == nil && shown.Status != 0 {
		err = failure.Wrap(errors.New(strings.TrimSpace(string(shown.Stderr))), "%s show failed", c.binary.Engine)
	}
	if err == nil {
		_, _ = c.LearnShown(ctx, shown.Stdout, planFile) // The caller finds out if it is no plan.
	}
	return shown.Stdout, err
}

// ShowDiff gives the changes of a plan that another program has made, masked and bounded.
func (c *CLI) ShowDiff(ctx context.Context, planFile string, refreshOnly bool) (string, error) {
	stdout, diff := c.setup.Log.PlanStream(refreshOnly)
	err := c.run(ctx, command{name: "show", stdout: stdout}, func(ctx context.Context) error {
		_, err := c.tf.ShowPlanFileRaw(ctx, planFile)
		return err
	})
	return diff.String(), err
}
