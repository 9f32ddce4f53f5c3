package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
)

// errNotEmpty is how CopyFrom refuses a database that is in use, or was copied to before.
var errNotEmpty = errors.New("the database already has Sluice's records; copy to an empty one")

// No other writer gets past the gate, and a large source may be slow to read.
const beginCopy = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10min'; LOCK TABLE write_gate IN EXCLUSIVE MODE"

// Counts are how many records of each kind were copied.
type Counts struct {
	Pulls, Outboxes, Events, Runs, Locks, JobRuns, Owners, Stacks int
	DriftWatches, Notices, Audit, Deliveries, Prepared, Readings  int
	Frozen                                                        bool
}

func (c Counts) String() string {
	text := fmt.Sprintf("pull requests: %d, outboxes: %d, waiting events: %d, runs: %d, locks: %d, job runs: %d, state owners: %d, stacks: %d, "+
		"drift watches: %d, notifications: %d, audit entries: %d, deliveries: %d, prepared commits: %d, state readings: %d",
		c.Pulls, c.Outboxes, c.Events, c.Runs, c.Locks, c.JobRuns, c.Owners, c.Stacks, c.DriftWatches, c.Notices, c.Audit, c.Deliveries, c.Prepared, c.Readings)
	if c.Frozen {
		text += ", and the freeze"
	}
	return text
}

// CopyFrom copies all records to a database that has none, and commits only if
// they read back as they do from the source. The follower, which may be nil,
// hears of the waiting events and notices, and of the runs that are not Cleaned;
// those with no Result count as New.
func CopyFrom(ctx context.Context, db *database.DB, source *bolt.Store, follow Follower) (Counts, error) {
	var counts Counts
	err := New(db, nil).transact(ctx, beginCopy, func(raw pgx.Tx) error {
		if err := CheckEmpty(ctx, raw); err != nil {
			return err
		}
		c := &copier{to: newTx(ctx, raw), active: map[string]runChange{}}
		err := source.Export(ctx, func(from store.Tx, keys bolt.Keys) {
			c.from = from
			counts = c.copyAll(keys)
			c.settle()
			for _, check := range c.checks {
				check()
			}
		})
		if err != nil {
			return fmt.Errorf("reading the source: %w", err)
		}
		c.to.changedRuns = c.active
		return c.to.finish(follow)
	})
	if err != nil {
		return Counts{}, err
	}
	return counts, nil
}

// CheckEmpty gives errNotEmpty if the database has any record.
func CheckEmpty(ctx context.Context, raw pgx.Tx) error {
	tables := []string{
		"pulls", "outboxes", "events", "runs", "locks", "ledger", "owners", "known_stacks",
		"drift_watches", "prepared", "singletons", "notices", "audit", "deliveries", "readings",
	}
	var used bool
	err := raw.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+strings.Join(tables, ") OR EXISTS (SELECT FROM ")+")").Scan(&used)
	if used {
		return errNotEmpty
	}
	return err
}

type copier struct {
	from store.Tx
	to   *tx
	// checks run once all is written.
	checks []func()
	active map[string]runChange
}

// settle sends what is queued and forgets it, so that memory stays small and reads come from the database.
func (c *copier) settle() {
	c.to.flush()
	clear(c.to.caches)
	clear(c.to.changedRuns)
}

// each visits keys until the first failure.
func each[K any](c *copier, keys []K, visit func(K)) {
	for i := 0; i < len(keys) && c.to.err == nil; i++ {
		if visit(keys[i]); i%copyPage == copyPage-1 {
			c.settle()
		}
	}
}

// carry copies the record at each key, has it compared later, and gives their number.
func carry[K, V any](c *copier, kind string, keys []K, read func(store.Tx, K) V, write func(K, V)) int {
	each(c, keys, func(key K) { write(key, read(c.from, key)) })
	compare(c, kind, keys, read)
	return len(keys)
}

// carryLists is carry where a key has a list of records.
func carryLists[K, V any](c *copier, kind string, keys []K, read func(store.Tx, K) []V, write func(K, V)) (count int) {
	carry(c, kind, keys, read, func(key K, values []V) {
		for _, value := range values {
			write(key, value)
		}
		count += len(values)
	})
	return count
}

func compare[K, V any](c *copier, kind string, keys []K, read func(store.Tx, K) V) {
	c.checks = append(c.checks, func() {
		each(c, keys, func(key K) {
			if !reflect.DeepEqual(read(c.from, key), read(c.to, key)) {
				c.to.check(fmt.Errorf("the copy of %s (%v) differs from the source, so nothing was copied; check the database for triggers or damage", kind, key))
			}
		})
	})
}

// all is the key of what is read as a whole.
var all = []string{"all"}

func whole[V any](read func(store.Tx) V) func(store.Tx, string) V {
	return func(tx store.Tx, _ string) V { return read(tx) }
}
