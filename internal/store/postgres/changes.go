package postgres

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// Follower adds to an Update that has Changes, just before its commit. Like the
// Update it may run more than once, and its error fails the whole.
type Follower func(ctx context.Context, tx pgx.Tx, changes Changes) error

// Changes are what an Update has left for someone to act on. No list has repeats.
type Changes struct {
	// Inboxes have got an event.
	Inboxes []vcs.PullID
	// Runs are sorted by ID.
	Runs []RunChange
	// Receivers have got a notice.
	Receivers []string
}

// RunChange is the last version of a run that was put with a real change.
type RunChange struct {
	store.Run
	// New means that the store did not have the run.
	New bool
}

// runChange has the record as it was put, since the caller may change its Run afterwards.
type runChange struct {
	record []byte
	added  bool
}

// finish sends what is still queued, and tells the follower.
func (t *tx) finish(follow Follower) error {
	t.queueEvents()
	if t.flush(); t.err != nil || follow == nil {
		return t.err
	}
	changes := Changes{Inboxes: t.inboxes, Receivers: t.receivers}
	for _, id := range slices.Sorted(maps.Keys(t.changedRuns)) {
		change := t.changedRuns[id]
		changes.Runs = append(changes.Runs, RunChange{Run: decode[store.Run](t, change.record), New: change.added})
	}
	if t.err != nil || len(changes.Inboxes)+len(changes.Runs)+len(changes.Receivers) == 0 {
		return t.err
	}
	return follow(t.ctx, t.raw, changes)
}
