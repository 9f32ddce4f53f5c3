package postgres

import "github.com/sluice/sluice/internal/store"

func (t *tx) Tally(host, user string) store.Tally {
	tally, _ := get[store.Tally](t, tallies, key(host, user))
	return tally
}

func (t *tx) PutTally(host, user string, tally store.Tally) {
	t.put(tallies, key(host, user), encode(t, tally))
}
