package server

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

const (
	pruneInterval = time.Hour
	// pruneBatch keeps a transaction short, as webhooks wait for it.
	pruneBatch = 100
)

// upkeepEvery shortens the time between rounds of upkeep, where the retention is shorter still.
func (s *Server) upkeepEvery(usual time.Duration) time.Duration {
	if s.config.Retention == 0 {
		return usual
	}
	return min(usual, max(s.config.Retention, time.Second))
}

// prune removes the runs and pull requests that ended, and the deliveries that came, before a time.
func (s *Server) prune(ctx context.Context, before time.Time) error {
	runs, err := s.pruneRuns(ctx, before)
	if err != nil {
		return err
	}
	pulls, err := s.prunePulls(ctx, before)
	inBatches := func(prune func(store.Tx, time.Time, int) int) (total int) {
		for removed := pruneBatch; err == nil && removed == pruneBatch; total += removed {
			err = s.store.Update(ctx, func(tx store.Tx) { removed = prune(tx, before, pruneBatch) })
		}
		return total
	}
	deliveries := inBatches(store.Tx.PruneDeliveries)
	inBatches(store.Tx.PrunePrepared)
	if err == nil && runs+pulls+deliveries > 0 {
		s.log.Info("pruned", "runs", runs, "pulls", pulls, "deliveries", deliveries)
	}
	return err
}

func (s *Server) pruneRuns(ctx context.Context, before time.Time) (pruned int, err error) {
	for after := ""; ; {
		var old, unneeded []string
		err := s.store.View(ctx, func(tx store.Tx) {
			old = tx.RunsBefore(before, after, pruneBatch)
			unneeded = slices.DeleteFunc(slices.Clone(old), func(id string) bool {
				run, _ := tx.Run(id)
				return !run.Ended.Before(before) || referredTo(tx, run)
			})
		})
		if err != nil || len(old) == 0 {
			return pruned, err
		}
		removed, err := s.removeRuns(ctx, unneeded)
		if err != nil {
			return pruned, err
		}
		pruned, after = pruned+removed, old[len(old)-1]
	}
}

// removeRuns takes the directories first. After a crash the records are still
// there, and lead the next pruning to whatever is left.
func (s *Server) removeRuns(ctx context.Context, ids []string) (int, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool {
		err := s.host.Forget(ctx, id)
		if err != nil {
			s.log.Warn("an old run is kept", "run", id, "error", s.describe(err))
		}
		return err != nil
	})
	if len(ids) == 0 {
		return 0, nil
	}
	if err := s.host.SyncForgotten(); err != nil {
		return 0, err
	}
	return len(ids), s.store.Update(ctx, func(tx store.Tx) {
		for _, id := range ids {
			// Its pull request may have been reopened meanwhile.
			if run, _ := tx.Run(id); !referredTo(tx, run) {
				tx.DeleteRun(id)
			}
		}
	})
}

func referredTo(tx store.Tx, run store.Run) bool {
	id := run.Spec.ID
	if lock := tx.Lock(run.Spec.State); lock.Apply == id || lock.ChangingOutputs == id {
		return true
	}
	if run.Drift != nil {
		known, _ := tx.KnownStack(run.Pull.Repo, run.Spec.Stack.Name)
		return known.Drift.Run == id || known.Drift.Found != nil && known.Drift.Found.Run == id
	}
	pull := tx.Pull(run.Pull)
	return !pull.Finished && slices.ContainsFunc(pull.Stacks, func(s *store.Stack) bool {
		return s.Run == id || s.FailedApply == id || s.Recovery == id || s.Plan != nil && s.Plan.Run == id
	})
}

func (s *Server) prunePulls(ctx context.Context, before time.Time) (pruned int, err error) {
	among := func(tx store.Tx, ids []vcs.PullID) []vcs.PullID {
		return slices.DeleteFunc(slices.Clone(ids), func(id vcs.PullID) bool { return !forgettable(tx, tx.Pull(id), before) })
	}
	for after := (vcs.PullID{}); ; {
		var finished, old, removed []vcs.PullID
		err := s.store.View(ctx, func(tx store.Tx) {
			finished = tx.FinishedPulls(after, pruneBatch)
			old = among(tx, finished)
		})
		if err == nil && len(old) > 0 {
			err = s.store.Update(ctx, func(tx store.Tx) {
				removed = among(tx, old)
				for _, id := range removed {
					tx.DeletePull(id)
				}
			})
		}
		if err != nil || len(finished) == 0 {
			return pruned, err
		}
		pruned, after = pruned+len(removed), finished[len(finished)-1]
	}
}

func forgettable(tx store.Tx, pull *store.Pull, before time.Time) bool {
	return pull.Finished && pull.FinishedAt.Before(before) && !appliedUnmerged(pull) &&
		// Without its record, a late webhook must not make it pass for a new merge.
		!decide.NeedsSource(&store.Pull{}, pull.Pull, time.Now()) &&
		len(tx.Inbox(pull.ID, 1)) == 0 && tx.Outbox(pull.ID).Empty() && len(tx.LocksOf(pull.ID)) == 0
}

// appliedUnmerged reports whether a reopening may have to destroy what only this pull request ever applied.
func appliedUnmerged(pull *store.Pull) bool { return !pull.Source.Merged && pull.AppliedHead != "" }
