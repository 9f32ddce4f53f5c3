package storetest

import (
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func driftAndNotices(s *subject) {
	other := vcs.Repo{Host: repo.Host, Path: repo.Path + "2"}
	watch := store.DriftWatch{Repo: repo, IdleSince: noon, Pending: 2, Fresh: []string{"app"}, Issue: store.DriftIssue{Number: 7, Open: true}}
	s.write(func(tx store.Tx) {
		tx.PutDriftWatch(watch)
		for _, body := range []string{"first", "second", "third"} {
			tx.AddNotice(store.Notice{Receiver: "chat", At: noon, Body: body})
		}
	})
	expect(s, watch, func(tx store.Tx) store.DriftWatch { return tx.DriftWatch(repo) })
	expect(s, store.DriftWatch{Repo: other}, func(tx store.Tx) store.DriftWatch { return tx.DriftWatch(other) })

	s.write(func(tx store.Tx) { tx.DeleteNotice(tx.Notices()[1].Seq) })
	expect(s, []string{"first", "third"}, func(tx store.Tx) (bodies []string) {
		for _, notice := range tx.Notices() {
			bodies = append(bodies, notice.Body)
		}
		return bodies
	})
}
