package executor

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/wipe"
)

// Forget removes all of a plan that has ended, its log and result too.
func (e *Executor) Forget(_ context.Context, id string) error {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return err
	}
	if dir.AwaitsRecovery() {
		return errAwaitsRecovery(id)
	}
	return wipe.Dir(dir.Path())
}

func errAwaitsRecovery(id string) error {
	return fmt.Errorf("the run %s holds what an interrupted apply has not saved; recover it first", id)
}
