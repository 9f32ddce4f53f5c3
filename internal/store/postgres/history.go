package postgres

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func auditRepo(entry store.AuditEntry) []byte {
	if entry.Pull == (vcs.PullID{}) {
		return key("")
	}
	return key(entry.Pull.Repo.String())
}

func (t *tx) AddAudit(entry store.AuditEntry) {
	t.queue("INSERT INTO audit (record, repo, by_user) VALUES ($1, $2, $3)", encode(t, entry), auditRepo(entry), key(entry.User))
}

func (t *tx) Audit(f store.AuditFilter) []store.AuditEntry {
	by := filter{conditions: []string{"seq < $2"}, args: []any{max(f.Limit, 0), seqBound(f.Before)}}
	by.add("repo =", f.Repo)
	by.add("by_user =", f.User)
	return numbered(t, func(entry *store.AuditEntry) *uint64 { return &entry.Seq },
		"SELECT seq, record FROM audit"+by.where()+" ORDER BY seq DESC LIMIT $1", by.args...)
}

func (t *tx) AddDelivery(delivery store.Delivery) (seq uint64) {
	t.forEach(t.queue("INSERT INTO deliveries (record) VALUES ($1) RETURNING seq", encode(t, delivery)), func() {}, &seq)
	t.flush()
	return seq
}

func (t *tx) SettleDelivery(seq uint64, outcome string) {
	t.queue("UPDATE deliveries SET outcome = $2 WHERE seq = $1", seq, encode(t, outcome))
}

func (t *tx) Deliveries(before uint64, limit int) (found []store.Delivery) {
	var seq uint64
	var record, outcome []byte
	query := t.queue("SELECT seq, record, outcome FROM deliveries WHERE seq < $1 ORDER BY seq DESC LIMIT $2", seqBound(before), max(limit, 0))
	t.forEach(query, func() {
		delivery := decode[store.Delivery](t, record)
		if delivery.Seq = seq; outcome != nil {
			delivery.Outcome = decode[string](t, outcome)
		}
		found = append(found, delivery)
	}, &seq, &record, &outcome)
	return settled(t, &found)
}

func (t *tx) PruneDeliveries(before time.Time, limit int) int {
	var old []uint64
	for _, delivery := range numbered(t, func(d *store.Delivery) *uint64 { return &d.Seq },
		"SELECT seq, record FROM deliveries ORDER BY seq LIMIT $1", max(limit, 0)) {
		if !delivery.At.Before(before) {
			break
		}
		old = append(old, delivery.Seq)
	}
	if len(old) > 0 {
		t.queue("DELETE FROM deliveries WHERE seq = ANY ($1)", old)
	}
	return len(old)
}

func (t *tx) AddNotice(notice store.Notice) {
	t.queue("INSERT INTO notices (record) VALUES ($1)", encode(t, notice))
	t.noteReceiver(notice.Receiver)
}

func (t *tx) noteReceiver(receiver string) {
	if !slices.Contains(t.receivers, receiver) {
		t.receivers = append(t.receivers, receiver)
	}
}

func (t *tx) Notices() []store.Notice {
	return numbered(t, func(notice *store.Notice) *uint64 { return &notice.Seq }, "SELECT seq, record FROM notices ORDER BY seq")
}

func (t *tx) DeleteNotice(seq uint64) { t.queue("DELETE FROM notices WHERE seq = $1", seq) }
