package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/riverqueue/river"

	"github.com/sluice/sluice/internal/stack"
)

// handBack is how long a run that a worker could not begin is out of the queue.
const handBack = time.Second

// Worker is a worker's part in the cluster.
type Worker struct{ *node }

// NewWorker touches no table.
func NewWorker(config Config, pools []string) (*Worker, error) {
	if len(pools) == 0 {
		return nil, errors.New("--pools names no pool")
	}
	for _, pool := range pools {
		if err := stack.CheckPool(pool); err != nil {
			return nil, fmt.Errorf("--pools: %w", err)
		}
	}
	n, err := newNode(config, pools)
	return &Worker{n}, err
}

// Run hands carryOut at most capacity runs of each queue at a time, until quiet
// ends, and returns when ctx ends. A run for which carryOut reports false goes
// back to the queue, and has not used up an attempt.
func (w *Worker) Run(ctx, quiet context.Context, capacity int, carryOut func(ctx context.Context, run string) bool) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[runJob]) error {
		defer w.workOn(job.ID)()
		if carryOut(ctx, job.Args.Run) {
			return nil
		}
		return river.JobSnooze(handBack)
	}))
	queues := map[string]river.QueueConfig{}
	for _, pool := range w.pools {
		for _, prefix := range []string{readPrefix, writePrefix} {
			queues[prefix+pool] = river.QueueConfig{MaxWorkers: min(capacity, river.QueueNumWorkersMax)}
		}
	}
	return w.run(ctx, quiet, &river.Config{Workers: workers, Queues: queues, LeaderElectionDisabled: true})
}
