package server

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/drift"
)

// endRun stores a result in one transaction with all that tells of it.
func (s *Server) endRun(ctx context.Context, id string, result runspec.Result) error {
	var (
		run                 store.Run
		sequel              drift.Sequel
		announced, reported bool
	)
	now := time.Now()
	err := s.store.Update(ctx, func(tx store.Tx) {
		run, _ = tx.Run(id)
		run.Result, run.Ended, run.Dropped = &result, now, run.Dropped || run.Drift != nil
		// An import's id can be a connection string, and is of no more use.
		run.Spec.Edit.ID = s.masker.Mask(run.Spec.Edit.ID)
		tx.PutRun(run)
		if prepares(run.Spec) {
			return
		}
		if run.Drift == nil {
			tx.Enqueue(run.Pull, store.Event{Kind: store.RunEnded, At: now, Run: id})
			announced, reported = s.announceApply(tx, run), drift.Applied(tx, run)
			return
		}
		sequel = drift.Ended(tx, run)
		if announced, reported = len(sequel.Fresh) > 0, true; announced {
			s.announceDrift(tx, run, sequel.Fresh)
		}
	})
	if err != nil {
		return err
	}
	s.metrics.Ended(run)
	if prepares(run.Spec) {
		// No decision waits for it, but the reading of any number of pull requests may.
		s.preparations.wake(id)
	} else if run.Drift == nil {
		s.pulls.kick(run.Pull)
	}
	if sequel.Again != "" {
		s.runs.kick(sequel.Again)
	}
	if announced {
		s.sendNotices()
	}
	if reported {
		s.watchers.kick(run.Pull.Repo)
	}
	return nil
}
