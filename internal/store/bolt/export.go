package bolt

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// Keys names the records that no method of store.Tx lists in full.
type Keys struct {
	Pulls, Outboxes, Inboxes []vcs.PullID
	Runs, Prepared           []string
	Locks, Ledgers, Readings []stack.StateID
	Owners, DriftWatches     []vcs.Repo
	// LastDelivery is the greatest Seq given out, which an event may name after it was pruned.
	LastDelivery uint64
}

// Export is View with the keys by which all records can be read.
func (s *Store) Export(ctx context.Context, read func(store.Tx, Keys)) error {
	return s.View(ctx, func(t store.Tx) { read(t, t.(*tx).keys()) })
}

func (t *tx) keys() Keys {
	whole := func(key string) string { return key }
	firstPart := func(key string) string {
		part, _, _ := strings.Cut(key, "\x00")
		return part
	}
	pull := func(key string) vcs.PullID {
		name := firstPart(key)
		at := strings.LastIndexByte(name, '#')
		number, err := strconv.Atoi(name[at+1:])
		if err != nil || at < 0 {
			t.Check(fmt.Errorf("the key %q names no pull request", key))
		}
		return vcs.PullID{Repo: vcs.ParseRepo(name[:at]), Number: number}
	}
	return Keys{
		Pulls: names(t, pulls, pull), Outboxes: names(t, outboxes, pull), Inboxes: names(t, inbox, pull),
		Runs: names(t, runs, whole), Prepared: names(t, prepared, whole),
		Locks:    names(t, lockTable, func(key string) stack.StateID { return stack.StateID(key) }),
		Ledgers:  names(t, ledger, func(key string) stack.StateID { return stack.StateID(firstPart(key)) }),
		Readings: names(t, readings, func(key string) stack.StateID { return stack.StateID(key[:strings.LastIndexByte(key, 0)]) }),
		Owners:   names(t, owners, vcs.ParseRepo), DriftWatches: names(t, driftWatches, vcs.ParseRepo),

		LastDelivery: t.bucket(deliveries).Sequence(),
	}
}

func names[T comparable](t *tx, in bucket, parse func(key string) T) []T {
	var found []T
	cursor := t.bucket(in).Cursor()
	for key, _ := cursor.First(); key != nil; key, _ = cursor.Next() {
		found = append(found, parse(string(key)))
	}
	return slices.Compact(found)
}
