package server

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// sweepUntilDone compares the known pull requests with their forges, at once
// and at intervals, since no forge sends a lost webhook again.
func (s *Server) sweepUntilDone(ctx context.Context) {
	var pruned time.Time
	for ctx.Err() == nil {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("the sweep failed", "error", s.describe(err))
		}
		if s.config.Retention > 0 && time.Since(pruned) >= pruneInterval {
			pruned = time.Now()
			if err := s.prune(ctx, pruned.Add(-s.config.Retention)); err != nil && ctx.Err() == nil {
				s.log.Error("pruning failed", "error", s.describe(err))
			}
		}
		pause(ctx, time.Now().Add(s.config.SweepInterval), nil)
	}
}

func (s *Server) sweep(ctx context.Context) error {
	var active []vcs.PullID
	err := s.store.Update(ctx, func(tx store.Tx) {
		active = tx.ActivePulls()
		for _, id := range active {
			if !sweepWaiting(tx.Inbox(id, maxBatch)) {
				tx.Enqueue(id, store.Event{Kind: store.Swept, At: time.Now()})
			}
		}
	})
	for _, id := range active {
		s.pulls.kick(id)
	}
	return err
}

// sweepWaiting keeps sweeps from piling up while a forge is down.
func sweepWaiting(inbox []store.Event) bool {
	return len(inbox) > 0 && inbox[len(inbox)-1].Kind == store.Swept
}
