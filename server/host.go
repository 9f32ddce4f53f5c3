package server

import (
	"context"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/console"
	"github.com/sluice/sluice/vcs"
)

// host is all that differs between a server that stands alone and a replica:
// where runs happen, and how work finds the one goroutine that does it.
type host interface {
	runFiles

	// start takes up what an earlier process left, and sets the server's
	// kickers. The work goes on until ctx ends, and wait returns after it.
	start(ctx context.Context) (wait func() error, err error)
	// drain returns when the server may stop.
	drain(ctx context.Context)

	// outcome gives what comes of a run with no result. If it reports false, the run is kicked when there is more to say.
	outcome(ctx context.Context, run store.Run, kicks <-chan struct{}) (runspec.Result, bool, error)
	// watchRun tells of changes that other servers make to a run's record.
	watchRun(id string) (news <-chan struct{}, stop func())
	// waits completes "It waits for" for the queued runs that it knows of.
	waits(ctx context.Context) func(id string) string
	// finished is told of a pull request that has nothing left to do, and of the commits that a reopening would need.
	finished(ctx context.Context, pull vcs.PullID, needed []string) error

	Memory() (executor.Memory, bool)
	// SyncForgotten keeps a power cut from bringing back what Forget has removed.
	SyncForgotten() error
}

// runFiles are what runs leave behind.
type runFiles interface {
	console.RunFiles
	Generated(ctx context.Context, id string) ([]executor.GeneratedFile, error)
	DropGenerated(ctx context.Context, id string) error
	Discard(ctx context.Context, id string) error
	Forget(ctx context.Context, id string) error
}

// kicker makes sure that the work on a key looks at it again. It does not wait for that.
type kicker[K comparable] func(key K)

func (k kicker[K]) kick(key K) { k(key) }
