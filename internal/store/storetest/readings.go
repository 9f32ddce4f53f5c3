package storetest

import (
	"strings"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func reading(state stack.StateID, lineage string) store.Reading {
	return store.Reading{State: state, Snapshot: stack.Snapshot{Lineage: lineage, Serial: 1}, From: noon, To: noon.Add(1)}
}

func readings(s *subject) {
	// Some names are prefixes of others, and a state may give anything as its lineage.
	long := "x\x00" + strings.Repeat("y", 40_000)
	blank, first, odd, copied := reading("a", ""), reading("a", "x"), reading("a", long), reading("ab", "x")
	newer := first
	newer.Serial, newer.Digest, newer.Owned, newer.InDoubt, newer.Aliases = 2, "d", true, true, []stack.StateID{"ab"}
	read := func(tx store.Tx) [][]store.Reading {
		return [][]store.Reading{
			tx.ReadingsAt("a"), tx.ReadingsAt("ab"), tx.ReadingsAt("b"),
			tx.ReadingsOf("x"), tx.ReadingsOf(long), tx.ReadingsOf(""), tx.ReadingsOf("z"),
		}
	}
	s.write(func(tx store.Tx) {
		for _, r := range []store.Reading{copied, odd, first} {
			tx.PutReading(r)
		}
	})
	var within [][]store.Reading
	s.write(func(tx store.Tx) {
		read(tx)
		tx.PutReading(newer)
		tx.PutReading(blank)
		within = read(tx)
	})
	want := [][]store.Reading{{blank, newer, odd}, {copied}, nil, {newer, copied}, {odd}, {blank}, nil}
	expect(s, want, func(store.Tx) [][]store.Reading { return within })
	expect(s, want, read)
}

func unreadOwners(s *subject) {
	other := vcs.Repo{Host: "forge.test", Path: "acme/group/apps"}
	read, seen, never := store.Owner{Address: "r", State: "read"}, store.Owner{Address: "s", State: "seen"}, store.Owner{Address: "n", State: "never"}
	expect(s, nil, store.Tx.UnreadOwners)
	s.write(func(tx store.Tx) {
		tx.PutOwners(repo, []store.Owner{read, seen})
		tx.PutOwners(other, []store.Owner{never, read})
		tx.PutReading(reading("seen", "x"))
		tx.PutReading(reading("read", "x"))
		tx.PutReading(store.Reading{State: "read", Owned: true})
	})
	expect(s, []store.RepoOwner{{Owner: never, Repo: other}, {Owner: seen, Repo: repo}}, store.Tx.UnreadOwners)
}
