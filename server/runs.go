package server

import (
	"context"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

// tendRun brings a run and its record in line with each other.
func (s *Server) tendRun(ctx context.Context, id string, kicks <-chan struct{}) {
	defer s.runNames.forget(id)
	var retry backoff
	var unsaved runspec.Result
	for {
		done, err := s.advanceRun(ctx, id, &unsaved, kicks)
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

// advanceRun keeps a result in unsaved for the next try. A full disk takes it in
// neither place, and asking again would start an apply on an outdated decision.
func (s *Server) advanceRun(ctx context.Context, id string, unsaved *runspec.Result, kicks <-chan struct{}) (done bool, err error) {
	run, err := readRun(ctx, s.store, id)
	if err != nil || run.Spec.ID == "" { // It may have been pruned since the kick.
		return true, err
	}
	s.runNames.learn(run)
	switch {
	case run.Result == nil && unsaved.Outcome != "":
		return false, s.endRun(ctx, id, *unsaved)
	case run.Result == nil:
		// A drain waits until the result is stored, or it would see no reply to wait for.
		defer s.underway.leave(id)
		result, ended, err := s.host.outcome(ctx, run, kicks)
		if err != nil || !ended {
			return true, err
		}
		s.log.Info("run ended", "run", id, "op", run.Spec.Op, "outcome", result.Outcome)
		*unsaved = result
		return false, s.endRun(ctx, id, result)
	case run.Dropped && !run.Cleaned:
		if err := s.host.Discard(ctx, id); err != nil {
			return false, err
		}
		return true, changeRun(ctx, s.store, id, func(r *store.Run) { r.Cleaned = true })
	}
	return true, nil
}

func readRun(ctx context.Context, records store.Store, id string) (run store.Run, err error) {
	err = records.View(ctx, func(tx store.Tx) { run, _ = tx.Run(id) })
	return run, err
}

func changeRun(ctx context.Context, records store.Store, id string, change func(*store.Run)) error {
	return records.Update(ctx, func(tx store.Tx) {
		if run, found := tx.Run(id); found {
			change(&run)
			tx.PutRun(run)
		}
	})
}
