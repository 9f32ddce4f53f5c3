package server

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// sweep compares the known pull requests with their forges, since no forge sends a lost webhook again.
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
