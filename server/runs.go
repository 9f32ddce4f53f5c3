package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/store"
)

// An apply whose forge is slow to answer lends its turn to other runs.
const maxTurnHeld = 30 * time.Second

// errDraining leaves a run that has not begun to the next server.
var errDraining = errors.New("the server is draining")

var notBegun = executor.Result{Outcome: executor.Failed, Error: "Sluice stopped just before this run began, so nothing was changed"}

var frozenMeanwhile = executor.Result{Outcome: executor.Failed, Error: "applies were frozen just before this run began, so nothing was changed"}

// editsState is for the runs that are allowed once, when they are queued.
func editsState(op executor.Op) bool { return op == executor.Import || op == executor.StateRm }

// resumeRuns must come before any decision, which may record more applies.
func (s *Server) resumeRuns(ctx context.Context) error {
	var active []string
	err := s.store.View(ctx, func(tx store.Tx) {
		active = tx.ActiveRuns()
		for _, id := range active {
			run, _ := tx.Run(id)
			if run.Result == nil && !run.Started.IsZero() {
				// Its supervisor may be alive.
				s.underway.enter(run.Spec)
				s.recordedEarlier[id] = run.Spec.Op == executor.Apply
			}
			if editsState(run.Spec.Op) {
				s.recordedEarlier[id] = true
			}
		}
	})
	if err != nil {
		return err
	}
	for _, id := range active {
		s.runs.kick(id)
	}
	return nil
}

// tendRun brings the executor in line with a run's record.
func (s *Server) tendRun(ctx context.Context, id string, kicks <-chan struct{}) {
	defer s.runNames.forget(id)
	var retry backoff
	for {
		done, err := s.advanceRun(ctx, id, kicks)
		if done && err == nil || ctx.Err() != nil {
			return
		}
		if err != nil {
			retry.fail(err)
			s.log.Error("a run waits", "run", id, "error", s.describe(err))
			pause(ctx, retry.next, nil)
		}
	}
}

func (s *Server) advanceRun(ctx context.Context, id string, kicks <-chan struct{}) (done bool, err error) {
	run, err := s.readRun(ctx, id)
	if err != nil || run.Spec.ID == "" { // It may have been pruned since the kick.
		return true, err
	}
	s.runNames.learn(run)
	switch {
	case run.Result == nil:
		defer s.underway.leave(id)
		result, err := s.execute(ctx, run, kicks)
		if errors.Is(err, errDraining) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		s.log.Info("run ended", "run", id, "op", run.Spec.Op, "outcome", result.Outcome)
		return false, s.endRun(ctx, id, result)
	case run.Dropped && !run.Cleaned:
		if err := s.executor.Discard(ctx, id); err != nil {
			return false, err
		}
		return true, s.changeRun(ctx, run, "", func(r *store.Run) { r.Cleaned = true })
	}
	return true, nil
}

func (s *Server) readRun(ctx context.Context, id string) (run store.Run, err error) {
	err = s.store.View(ctx, func(tx store.Tx) { run, _ = tx.Run(id) })
	return run, err
}

// changeRun updates a run's record and, given a kind of event, tells its pull request.
func (s *Server) changeRun(ctx context.Context, run store.Run, kind store.EventKind, change func(*store.Run)) error {
	err := s.store.Update(ctx, func(tx store.Tx) {
		current, _ := tx.Run(run.Spec.ID)
		change(&current)
		tx.PutRun(current)
		if kind != "" {
			tx.Enqueue(run.Pull, store.Event{Kind: kind, At: time.Now(), Run: run.Spec.ID})
		}
	})
	if err == nil && kind != "" {
		s.pulls.kick(run.Pull)
	}
	return err
}

func (s *Server) execute(ctx context.Context, run store.Run, kicks <-chan struct{}) (executor.Result, error) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan struct{})
	watcher.Go(func() { s.watchRun(ctx, run.Spec.ID, kicks, sync.OnceFunc(func() { close(answered) })) })

	result, found, err := s.executor.Resume(ctx, run.Spec)
	if found || err != nil {
		return result, err
	}
	if s.recordedEarlier[run.Spec.ID] {
		// Its requirements were read too long ago to start it now.
		return notBegun, nil
	}
	s.underway.leave(run.Spec.ID)
	slot, err := s.admit(ctx, run.Spec)
	if err != nil {
		return result, err
	}
	defer slot.Release()
	s.metrics.Admitted(run)
	s.log.Info("run has its turn", "run", run.Spec.ID, "op", run.Spec.Op)
	if run.Spec.Op == executor.Apply {
		return s.applyIfRecorded(ctx, run, slot, answered)
	}
	if editsState(run.Spec.Op) && s.mayBeFrozen(ctx) {
		return frozenMeanwhile, nil
	}
	if err := s.changeRun(ctx, run, "", func(r *store.Run) { r.Started = time.Now() }); err != nil {
		return result, err
	}
	return slot.Run(ctx)
}

func (s *Server) mayBeFrozen(ctx context.Context) bool {
	var freeze store.Freeze
	err := s.store.View(ctx, func(tx store.Tx) { freeze = tx.Freeze() })
	return err != nil || freeze.Holds()
}

// admit waits for a run's turn, after which a drain waits for the run.
func (s *Server) admit(ctx context.Context, spec executor.Spec) (*executor.Slot, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.underway.closed, cancel)()
	slot, err := s.executor.Admit(ctx, spec)
	switch {
	case err == nil && s.underway.enter(spec):
		return slot, nil
	case err == nil:
		slot.Release()
	case !s.underway.draining():
		return nil, err
	}
	return nil, errDraining
}

// watchRun passes on a wish to stop a run, and calls answered once a decision
// has either stopped it or recorded its start.
func (s *Server) watchRun(ctx context.Context, id string, kicks <-chan struct{}, answered func()) {
	var retry backoff
	for ctx.Err() == nil {
		run, err := s.readRun(ctx, id)
		if err != nil {
			retry.fail(err)
			pause(ctx, retry.next, kicks)
			continue
		}
		if run.Stop {
			s.executor.Cancel(id)
		}
		if run.Stop || !run.Started.IsZero() {
			answered()
		}
		select {
		case <-kicks:
		case <-ctx.Done():
		}
	}
}

// applyIfRecorded has the requirements read once more, now that the apply has
// its turn, and starts it only if that decision has recorded it.
func (s *Server) applyIfRecorded(ctx context.Context, run store.Run, slot *executor.Slot, answered <-chan struct{}) (executor.Result, error) {
	if err := s.changeRun(ctx, run, store.ApplyReady, func(*store.Run) {}); err != nil {
		return executor.Result{}, err
	}
	lend := time.AfterFunc(maxTurnHeld, slot.Release)
	select {
	case <-answered:
	case <-ctx.Done():
	}
	lent := !lend.Stop()
	run, err := s.readRun(ctx, run.Spec.ID)
	if err != nil || run.Started.IsZero() {
		return executor.Result{Outcome: executor.Cancelled}, err
	}
	if lent {
		if slot, err = s.admit(ctx, run.Spec); errors.Is(err, errDraining) {
			return notBegun, nil
		} else if err != nil {
			return executor.Result{}, err
		}
		defer slot.Release()
		if s.mayBeFrozen(ctx) {
			return frozenMeanwhile, nil
		}
	} else if s.underway.draining() {
		return notBegun, nil
	}
	return slot.Run(ctx)
}
