package bolt

import "github.com/sluice/sluice/internal/store"

func (t *tx) Tally(host, user string) (tally store.Tally) {
	get(t, tallies, host+"\x00"+user, &tally)
	return tally
}

func (t *tx) PutTally(host, user string, tally store.Tally) { put(t, tallies, host+"\x00"+user, tally) }
