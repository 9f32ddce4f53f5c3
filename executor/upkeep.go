package executor

import (
	"context"
	"time"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
)

// Memory is the resident anonymous memory in bytes, and the limit under which
// runs are admitted, which is zero if there is none.
type Memory = schedule.Memory

// Memory measures this process and its runs, and reports false where it cannot.
func (e *Executor) Memory() (Memory, bool) { return e.scheduler.Memory() }

// SyncForgotten keeps a power cut from bringing back what Forget has removed.
func (e *Executor) SyncForgotten() error { return disk.Sync(rundir.Root(e.config.DataDir)) }

// TreeLife is how long a commit's shared files outlast their last use.
const TreeLife = cache.TreeLife

// ExpireTrees removes the shared files of the commits that no plan holds, and no run has asked for since a time.
func (e *Executor) ExpireTrees(ctx context.Context, before time.Time) error {
	_, err := cache.ExpireTrees(ctx, e.config.DataDir, rundir.WorkDirs, before)
	return err
}
