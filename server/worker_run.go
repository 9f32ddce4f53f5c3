package server

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/runspec"
)

// admitPatience is how long a run waits for this worker, before another may have it.
const admitPatience = 3 * time.Second

// carryOut reports false if the run has to go back to the queue.
func (w *Worker) carryOut(ctx context.Context, id string) bool {
	defer w.runNames.forget(id)
	err := w.attempt(ctx, id)
	switch {
	case err == nil, errors.Is(err, cluster.ErrSpent):
		return true
	case errors.Is(err, cluster.ErrBusy), errors.Is(err, errDraining), ctx.Err() != nil:
	default:
		w.log.Warn("a run is handed back", "run", id, "error", err)
		select {
		case w.untidy <- struct{}{}:
		default:
		}
	}
	return false
}

func (w *Worker) attempt(ctx context.Context, id string) error {
	r := w.runner
	run, err := readRun(ctx, r.store, id)
	if err != nil || run.Spec.ID == "" || run.Result != nil {
		return err
	}
	w.runNames.learn(run)
	brief, cancel := context.WithTimeout(ctx, admitPatience)
	slot, err := r.admit(brief, run.Spec)
	cancel()
	if errors.Is(err, context.DeadlineExceeded) {
		return cluster.ErrBusy
	} else if err != nil {
		return err
	}
	defer r.underway.leave(id)
	defer slot.Release()

	lease, err := w.node.Take(ctx, run.Spec)
	if err != nil {
		return err
	}
	defer lease.Release(ctx)
	result, err := w.runLeased(ctx, id, slot, lease)
	if err != nil {
		return err
	}
	w.log.Info("run ended", "run", id, "op", run.Spec.Op, "outcome", result.Outcome)
	return lease.End(ctx, result)
}

func (w *Worker) runLeased(ctx context.Context, id string, slot *executor.Slot, lease *cluster.Lease) (runspec.Result, error) {
	kicks, unwatch := w.node.Watch(cluster.Runs, id)
	defer unwatch()
	// Before the lease, the run may have been ended and even cleared away.
	run, err := readRun(ctx, w.runner.store, id)
	switch {
	case err != nil:
		return runspec.Result{}, err
	case run.Spec.ID == "" || run.Result != nil:
		return runspec.Result{}, cluster.ErrSpent
	case run.Spec.Op == runspec.Apply && !run.Started.IsZero():
		// It was recorded for another worker, which never began it. Its requirements were read too long ago.
		return notBegun, nil
	}
	answered, stop := w.runner.watch(ctx, id, kicks)
	defer stop()
	return w.runner.start(lease.Fenced(ctx), run, slot, answered, func(slot *executor.Slot, _ context.Context) (runspec.Result, error) {
		return slot.RunLeased(ctx, lease)
	})
}
