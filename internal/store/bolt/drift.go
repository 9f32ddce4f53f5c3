package bolt

import (
	"encoding/binary"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) DriftWatch(repo vcs.Repo) store.DriftWatch {
	watch := store.DriftWatch{Repo: repo}
	get(t, driftWatches, repo.String(), &watch)
	return watch
}

func (t *tx) PutDriftWatch(watch store.DriftWatch) { put(t, driftWatches, watch.Repo.String(), watch) }

func (t *tx) AddNotice(notice store.Notice) { put(t, notices, seqKey(t.nextSeq(notices)), notice) }

func (t *tx) Notices() []store.Notice {
	var queued []store.Notice
	for seq, notice := range scan[store.Notice](t, notices, "") {
		notice.Seq = binary.BigEndian.Uint64(seq)
		queued = append(queued, notice)
	}
	return queued
}

func (t *tx) DeleteNotice(seq uint64) { t.remove(notices, seqKey(seq)) }
