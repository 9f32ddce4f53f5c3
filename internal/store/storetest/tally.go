package storetest

import "github.com/sluice/sluice/internal/store"

func tallies(s *subject) {
	newest := store.Tally{Since: noon, Commands: 2}
	s.write(func(tx store.Tx) { tx.PutTally("forge.test", "ann", store.Tally{Since: noon, Commands: 1}) })
	s.write(func(tx store.Tx) { tx.PutTally("forge.test", "ann", newest) })
	expect(s, newest, func(tx store.Tx) store.Tally { return tx.Tally("forge.test", "ann") })
	expect(s, store.Tally{}, func(tx store.Tx) store.Tally { return tx.Tally("other.test", "ann") })
	expect(s, store.Tally{}, func(tx store.Tx) store.Tally { return tx.Tally("forge.test", "bob") })
}
