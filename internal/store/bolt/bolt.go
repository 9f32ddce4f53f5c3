// Package bolt is the store in one bbolt file.
package bolt

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/internal/store"
)

// A bucket's name. Keys of several parts end each part but the last with a NUL.
type bucket string

const (
	meta        bucket = "meta"
	inbox       bucket = "inbox"        // pull, sequence number → Event
	pulls       bucket = "pulls"        // pull → Pull
	openHeads   bucket = "open-heads"   // pull → its head while it is open
	heads       bucket = "heads"        // repository, head, pull → PullID
	outboxes    bucket = "outboxes"     // pull → Outbox
	activePulls bucket = "active-pulls" // pull, reason → PullID
	runs        bucket = "runs"         // id → Run
	activeRuns  bucket = "active-runs"  // id → id
	runEntries  bucket = "run-entries"  // id → RunEntry
	runIndex    bucket = "run-index"    // field, value, id → nothing
	audit       bucket = "audit"        // sequence number → AuditEntry
	auditIndex  bucket = "audit-index"  // field, value, sequence number → nothing
	deliveries  bucket = "deliveries"   // sequence number → Delivery
	catalog     bucket = "catalog"      // repository, name → KnownStack
	repos       bucket = "repos"        // repository → Repo
	lockTable   bucket = "locks"        // state → Lock
	lockClaims  bucket = "lock-claims"  // pull, state → state
	ledger      bucket = "ledger"       // state, time, address → JobRun
	owners      bucket = "owners"       // repository → []Owner
	stateGuards bucket = "state-guards" // state, repository → []Guards

	driftWatches bucket = "drift-watches" // repository → DriftWatch
	notices      bucket = "notices"       // sequence number → Notice
	prepared     bucket = "prepared"      // key → Prepared
	tallies      bucket = "tallies"       // host, user → Tally
	readings     bucket = "readings"      // state, lineage's digest → Reading
	lineages     bucket = "lineages"      // lineage's digest, state → nothing
	sessions     bucket = "sessions"      // id → Session
)

// Store implements store.Store.
type Store struct {
	db      *bbolt.DB
	writers committer
}

// Open opens the file, or creates it, and gives it this release's format. It refuses a newer one untouched.
func Open(path string) (*Store, error) {
	return open(path, func(tx *bbolt.Tx) error {
		if err := addBuckets(tx); err != nil {
			return err
		}
		return putFormat(tx)
	})
}

// OpenToExport is Open for a caller that only reads. It leaves the format, so the release that wrote the file can still open it.
func OpenToExport(path string) (*Store, error) { return open(path, addBuckets) }

func open(path string, prepare func(*bbolt.Tx) error) (*Store, error) {
	db, err := openChecked(path)
	if err != nil {
		return nil, err
	}
	if err := db.Update(prepare); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	return &Store{db: db, writers: committer{db: db}}, nil
}

func addBuckets(tx *bbolt.Tx) error {
	// Another Sluice may have had the file since openChecked looked.
	if err := checkFormat(tx); err != nil {
		return err
	}
	for _, name := range []bucket{
		meta, inbox, pulls, openHeads, heads, outboxes, activePulls, runs, activeRuns, lockTable, lockClaims, ledger, owners, stateGuards,
		runEntries, runIndex, audit, auditIndex, deliveries, catalog, repos, driftWatches, notices, prepared, tallies, readings, lineages, sessions,
	} {
		if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
			return err
		}
	}
	return nil
}

// View implements store.Store.
func (s *Store) View(ctx context.Context, read func(store.Tx)) error {
	return s.db.View(run(ctx, read))
}

// Update implements store.Store.
func (s *Store) Update(ctx context.Context, write func(store.Tx)) error {
	return s.writers.update(ctx, run(ctx, write))
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

func run(ctx context.Context, work func(store.Tx)) func(*bbolt.Tx) error {
	return func(raw *bbolt.Tx) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		t := &tx{raw: raw}
		work(t)
		return t.err
	}
}
