// Package runs takes runs from their records to an executor, and their results
// back: on a server that stands alone, or through a replica and a worker.
package runs

import (
	"context"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/console"
	"github.com/sluice/sluice/server/internal/repos"
	"github.com/sluice/sluice/server/internal/retention"
	"github.com/sluice/sluice/server/internal/work"
	"github.com/sluice/sluice/vcs"
)

// Host is all that differs between a server that stands alone and a replica:
// where runs happen, and how work finds the one goroutine that does it.
type Host interface {
	console.RunFiles
	repos.HookRuns
	retention.Files

	// Start fills in the wakers, and takes up what an earlier process left. The
	// work goes on until ctx ends, and wait returns after it.
	Start(ctx context.Context, handlers Handlers) (wait func() error, err error)
	// Drain returns when the server may stop, which is within limit.
	Drain(ctx context.Context, limit time.Duration)
	// Draining ends when the drain begins.
	Draining() context.Context

	// Waits completes "It waits for" for the queued runs that it knows of.
	Waits(ctx context.Context) func(id string) string
	// Finished is told of a pull request that has nothing left to do, and of the commits that a reopening would need.
	Finished(ctx context.Context, pull vcs.PullID, needed []string) error
	Memory() (executor.Memory, bool)
	Discard(ctx context.Context, id string) error

	// outcome returns what comes of a run with no result. If it reports false, the run is woken when there is more to say.
	outcome(ctx context.Context, run store.Run, wakes <-chan struct{}) (runspec.Result, bool, error)
	// leave lets a drain end without the run.
	leave(id string)
}

// Handlers are the work that a Host has done, for each of work.Wakers and by the clock.
type Handlers struct {
	Pull     work.Handler[vcs.PullID]
	Run      work.Handler[string]
	Repo     work.Handler[vcs.Repo]
	Receiver work.Handler[string]
	Tasks    []work.Task
	// Resume is called at the start, and may be repeated.
	Resume func(context.Context) error
}
