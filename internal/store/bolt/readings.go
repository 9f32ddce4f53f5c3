package bolt

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// lineageKey is a digest, since a state may give any text of any length as its lineage.
func lineageKey(lineage string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(lineage))) }

func (t *tx) ReadingsAt(state stack.StateID) []store.Reading {
	found := all[store.Reading](t, readings, key(string(state), ""))
	slices.SortFunc(found, func(a, b store.Reading) int { return cmp.Compare(a.Lineage, b.Lineage) })
	return found
}

func (t *tx) ReadingsOf(lineage string) []store.Reading {
	var found []store.Reading
	digest := lineageKey(lineage)
	for state := range scan[struct{}](t, lineages, key(digest, "")) {
		var reading store.Reading
		if get(t, readings, key(string(state), digest), &reading) {
			found = append(found, reading)
		}
	}
	return found
}

func (t *tx) PutReading(reading store.Reading) {
	state, digest := string(reading.State), lineageKey(reading.Lineage)
	put(t, readings, key(state, digest), reading)
	put(t, lineages, key(digest, state), struct{}{})
}

func (t *tx) UnreadOwners() []store.RepoOwner {
	var unread []store.RepoOwner
	for repo, list := range scan[[]store.Owner](t, owners, "") {
		for _, owner := range list {
			if !slices.ContainsFunc(t.ReadingsAt(owner.State), func(r store.Reading) bool { return r.Owned }) {
				unread = append(unread, store.RepoOwner{Owner: owner, Repo: vcs.ParseRepo(string(repo))})
			}
		}
	}
	return unread
}
