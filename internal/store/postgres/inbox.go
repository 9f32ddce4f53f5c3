package postgres

import (
	"bytes"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

type waitingEvent struct {
	pull          vcs.PullID
	inbox, record []byte
}

func (t *tx) Enqueue(pull vcs.PullID, event store.Event) {
	t.events = append(t.events, waitingEvent{pull, key(pull.String()), encode(t, event)})
}

// queueEvents locks the inboxes in one order, so that two transactions do not deadlock over them.
func (t *tx) queueEvents() {
	slices.SortStableFunc(t.events, func(a, b waitingEvent) int { return bytes.Compare(a.inbox, b.inbox) })
	for _, event := range t.events {
		t.lockInbox(event.pull)
		t.queue("INSERT INTO events (inbox, record) VALUES ($1, $2)", event.inbox, event.record)
	}
	t.events = nil
}

// lockInbox makes the order of an inbox's Seqs that of the commits. The row is
// locked and not changed, so that whoever waits for it need not start again.
func (t *tx) lockInbox(pull vcs.PullID) {
	if !slices.Contains(t.inboxes, pull) {
		t.inboxes = append(t.inboxes, pull)
		t.queue("INSERT INTO inboxes (key, id) VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET id = excluded.id WHERE false",
			key(pull.String()), encode(t, pull))
	}
}

func (t *tx) Inbox(pull vcs.PullID, limit int) []store.Event {
	if limit <= 0 {
		limit = math.MaxInt
	}
	t.queueEvents()
	return numbered(t, func(event *store.Event) *uint64 { return &event.Seq },
		"SELECT seq, record FROM events WHERE inbox = $1 ORDER BY seq LIMIT $2", key(pull.String()), limit)
}

func (t *tx) Consume(pull vcs.PullID, event store.Event) {
	t.queue("DELETE FROM events WHERE inbox = $1 AND seq = $2", key(pull.String()), event.Seq)
}
