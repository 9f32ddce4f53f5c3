package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// An apply whose forge is slow to answer lends its turn to other runs.
const maxTurnHeld = 30 * time.Second

// errDraining leaves a run that has not begun to the next server, or to another worker.
var errDraining = errors.New("the server is draining")

var notBegun = runspec.Result{Outcome: runspec.Failed, Error: "Sluice stopped just before this run began, so nothing was changed"}

var frozenMeanwhile = runspec.Result{Outcome: runspec.Failed, Error: "applies were frozen just before this run began, so nothing was changed"}

// runner takes runs from their records to this machine's executor.
type runner struct {
	store    store.Store
	executor *executor.Executor
	underway *underway
	log      *slog.Logger
	admitted func(store.Run)
	// wake has a pull request's inbox read.
	wake func(vcs.PullID)
}

// launch starts a run's supervisor and waits for it.
type launch func(*executor.Slot, context.Context) (runspec.Result, error)

// admit waits for a run's turn, after which a drain waits for the run.
func (r *runner) admit(ctx context.Context, spec runspec.Spec) (*executor.Slot, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.underway.closed, cancel)()
	slot, err := r.executor.Admit(ctx, spec)
	switch {
	case err == nil && r.underway.enter(spec):
		return slot, nil
	case err == nil:
		slot.Release()
	case !r.underway.draining():
		return nil, err
	}
	return nil, errDraining
}

// watch passes on a wish to stop a run, until stop is called. answered is closed
// once a decision has either stopped the run or recorded its start.
func (r *runner) watch(ctx context.Context, id string, kicks <-chan struct{}) (answered <-chan struct{}, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	answer := make(chan struct{})
	give := sync.OnceFunc(func() { close(answer) })
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ctx.Err() == nil {
			run, err := readRun(ctx, r.store, id)
			if err != nil {
				pause(ctx, time.Now().Add(time.Second), kicks)
				continue
			}
			if run.Stop {
				r.executor.Cancel(id)
			}
			if run.Stop || !run.Started.IsZero() || run.Result != nil {
				give()
			}
			select {
			case <-kicks:
			case <-ctx.Done():
			}
		}
	})
	return answer, func() { cancel(); watcher.Wait() }
}

// start records the start of a run that has its turn, and carries it out.
func (r *runner) start(ctx context.Context, run store.Run, slot *executor.Slot, answered <-chan struct{}, begin launch) (runspec.Result, error) {
	r.admitted(run)
	r.log.Info("run has its turn", "run", run.Spec.ID, "op", run.Spec.Op)
	if run.Spec.Op == runspec.Apply {
		return r.applyIfRecorded(ctx, run, slot, answered, begin)
	}
	// An edit is allowed once, when it is queued.
	if run.Spec.Op.EditsState() && r.mayBeFrozen(ctx) {
		return frozenMeanwhile, nil
	}
	if err := changeRun(ctx, r.store, run.Spec.ID, func(run *store.Run) { run.Started = time.Now() }); err != nil {
		return runspec.Result{}, err
	}
	return begin(slot, ctx)
}

func (r *runner) mayBeFrozen(ctx context.Context) bool {
	var freeze store.Freeze
	err := r.store.View(ctx, func(tx store.Tx) { freeze = tx.Freeze() })
	return err != nil || freeze.Holds()
}

// applyIfRecorded has the requirements read once more, now that the apply has
// its turn, and starts it only if that decision has recorded it.
func (r *runner) applyIfRecorded(ctx context.Context, run store.Run, slot *executor.Slot, answered <-chan struct{}, begin launch) (runspec.Result, error) {
	ready := store.Event{Kind: store.ApplyReady, At: time.Now(), Run: run.Spec.ID}
	if err := r.store.Update(ctx, func(tx store.Tx) { tx.Enqueue(run.Pull, ready) }); err != nil {
		return runspec.Result{}, err
	}
	r.wake(run.Pull)
	lend := time.AfterFunc(maxTurnHeld, slot.Release)
	select {
	case <-answered:
	case <-ctx.Done():
	}
	lent := !lend.Stop()
	run, err := readRun(ctx, r.store, run.Spec.ID)
	if err != nil || run.Started.IsZero() {
		return runspec.Result{Outcome: runspec.Cancelled}, err
	}
	if lent {
		if slot, err = r.admit(ctx, run.Spec); errors.Is(err, errDraining) {
			return notBegun, nil
		} else if err != nil {
			return runspec.Result{}, err
		}
		defer slot.Release()
		if r.mayBeFrozen(ctx) {
			return frozenMeanwhile, nil
		}
	} else if r.underway.draining() {
		return notBegun, nil
	}
	return begin(slot, ctx)
}
