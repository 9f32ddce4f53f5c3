package postgres

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) ReadingsAt(state stack.StateID) []store.Reading {
	found := getAll[store.Reading](t, readings, key(state))
	slices.SortFunc(found, func(a, b store.Reading) int { return cmp.Compare(a.Lineage, b.Lineage) })
	return found
}

func (t *tx) ReadingsOf(lineage string) []store.Reading {
	found := getAll[store.Reading](t, readingsByLineage, key(lineage))
	slices.SortFunc(found, func(a, b store.Reading) int { return cmp.Compare(a.State, b.State) })
	return found
}

func (t *tx) PutReading(reading store.Reading) {
	lineage := key(reading.Lineage)
	delete(t.cache(readingsByLineage).records, string(lineage))
	t.changeState(readings, readings.upsert, key(reading.State), lineage, encode(t, reading))
}

func (t *tx) UnreadOwners() []store.RepoOwner {
	var all []store.RepoOwner
	var repo, record []byte
	forEach(t.queue("SELECT key, record FROM owners ORDER BY key"), func() {
		for _, owner := range decode[[]store.Owner](t, record) {
			all = append(all, store.RepoOwner{Owner: owner, Repo: vcs.ParseRepo(string(repo))})
			t.expect(readings, key(owner.State))
		}
	}, &repo, &record)
	var unread []store.RepoOwner
	for _, owner := range settled(t, &all) {
		if !slices.ContainsFunc(t.ReadingsAt(owner.State), func(r store.Reading) bool { return r.Owned }) {
			unread = append(unread, owner)
		}
	}
	return unread
}
