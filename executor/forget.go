package executor

import (
	"fmt"

	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/wipe"
)

// Forget removes all of a plan that has ended, its log and result too.
func (e *Executor) Forget(id string) error {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return err
	}
	if dir.AwaitsRecovery() {
		return fmt.Errorf("the run %s holds what an interrupted apply has not saved; recover it first", id)
	}
	return wipe.Dir(dir.Path())
}
