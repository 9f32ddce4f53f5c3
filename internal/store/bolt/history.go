package bolt

import (
	"encoding/binary"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func runTerms(repo, stack, state, user string) []term {
	return []term{{"repo", repo}, {"stack", stack}, {"state", state}, {"user", user}}
}

func (t *tx) indexRun(e store.RunEntry, present bool) {
	t.indexTerms(runIndex, e.ID, runTerms(e.Pull.Repo.String(), e.Stack, e.State, e.By), present)
}

func (t *tx) putRunEntry(entry store.RunEntry) {
	var old store.RunEntry
	known := get(t, runEntries, entry.ID, &old)
	if known && old.State != entry.State {
		t.indexRun(old, false)
	}
	if !known || old.State != entry.State {
		t.indexRun(entry, true)
	}
	put(t, runEntries, entry.ID, entry)
}

func (t *tx) Runs(f store.RunFilter) []store.RunEntry {
	ids := t.newest(runEntries, runIndex, runTerms(f.Repo, f.Stack, f.State, f.User), f.Before)
	return page(t, runEntries, ids, f.Limit, func(string, *store.RunEntry) {})
}

func (t *tx) RunsBefore(created time.Time, after string, limit int) []string {
	var ids []string
	cursor := t.raw.Bucket([]byte(runEntries)).Cursor()
	for id, _ := cursor.Seek([]byte(after + "\x00")); id != nil && len(ids) < limit; id, _ = cursor.Next() {
		var entry store.RunEntry
		if !get(t, runEntries, string(id), &entry) || !entry.Created.Before(created) {
			break
		}
		if t.raw.Bucket([]byte(activeRuns)).Get(id) == nil {
			ids = append(ids, entry.ID)
		}
	}
	return ids
}

func (t *tx) DeleteRun(id string) {
	var entry store.RunEntry
	if get(t, runEntries, id, &entry) {
		t.indexRun(entry, false)
	}
	for _, from := range []bucket{runs, runEntries, activeRuns} {
		t.remove(from, id)
	}
}

func (t *tx) FinishedPulls(after vcs.PullID, limit int) []vcs.PullID {
	var from string
	if after != (vcs.PullID{}) {
		from = key(after.String(), "")
	}
	var ids []vcs.PullID
	cursor := t.raw.Bucket([]byte(pulls)).Cursor()
	for id, _ := cursor.Seek([]byte(from)); id != nil && len(ids) < limit; id, _ = cursor.Next() {
		var pull struct {
			ID vcs.PullID `json:"id"`
		}
		if t.raw.Bucket([]byte(activePulls)).Get([]byte(key(string(id), string(pulls)))) == nil && get(t, pulls, string(id), &pull) {
			ids = append(ids, pull.ID)
		}
	}
	return ids
}

func (t *tx) DeletePull(id vcs.PullID) {
	t.remove(pulls, id.String())
	t.remove(outboxes, id.String())
}

func auditTerms(repo, user string) []term { return []term{{"repo", repo}, {"user", user}} }

func (t *tx) AddAudit(entry store.AuditEntry) {
	id, repo := seqKey(t.nextSeq(audit)), ""
	if entry.Pull != (vcs.PullID{}) {
		repo = entry.Pull.Repo.String()
	}
	put(t, audit, id, entry)
	t.indexTerms(auditIndex, id, auditTerms(repo, entry.User), true)
}

func seqBound(before uint64) string {
	if before == 0 {
		return ""
	}
	return seqKey(before)
}

func (t *tx) Audit(f store.AuditFilter) []store.AuditEntry {
	ids := t.newest(audit, auditIndex, auditTerms(f.Repo, f.User), seqBound(f.Before))
	return page(t, audit, ids, f.Limit, func(id string, entry *store.AuditEntry) { entry.Seq = binary.BigEndian.Uint64([]byte(id)) })
}

func (t *tx) AddDelivery(delivery store.Delivery) uint64 {
	seq := t.nextSeq(deliveries)
	put(t, deliveries, seqKey(seq), delivery)
	return seq
}

func (t *tx) SettleDelivery(seq uint64, outcome string) {
	var delivery store.Delivery
	if get(t, deliveries, seqKey(seq), &delivery) {
		delivery.Outcome = outcome
		put(t, deliveries, seqKey(seq), delivery)
	}
}

func (t *tx) Deliveries(before uint64, limit int) []store.Delivery {
	ids := t.newest(deliveries, "", nil, seqBound(before))
	return page(t, deliveries, ids, limit, func(id string, d *store.Delivery) { d.Seq = binary.BigEndian.Uint64([]byte(id)) })
}

func (t *tx) PruneDeliveries(before time.Time, limit int) int {
	var old []string
	for id, delivery := range scan[store.Delivery](t, deliveries, "") {
		if len(old) == limit || !delivery.At.Before(before) {
			break
		}
		old = append(old, string(id))
	}
	for _, id := range old {
		t.remove(deliveries, id)
	}
	return len(old)
}
