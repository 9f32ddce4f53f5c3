package postgres

import (
	"math"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

const copyPage = 500

func (c *copier) copyAll(keys bolt.Keys) (n Counts) {
	c.copyPulls(keys, &n)
	c.copyRuns(keys, &n)
	c.copyStates(keys, &n)
	c.copyHistory(keys, &n)

	repos := c.from.Repos()
	n.Stacks = carryLists(c, "a repository's stacks", repos, store.Tx.KnownStacks, func(_ vcs.Repo, known store.KnownStack) { c.to.PutKnownStack(known) })
	compare(c, "the repositories", all, whole(store.Tx.Repos))
	n.DriftWatches = carry(c, "a drift watch", keys.DriftWatches, store.Tx.DriftWatch, func(_ vcs.Repo, watch store.DriftWatch) { c.to.PutDriftWatch(watch) })
	n.Prepared = carry(c, "a prepared commit", keys.Prepared, store.Tx.Prepared, c.to.PutPrepared)
	carry(c, "the freeze", all, whole(store.Tx.Freeze), func(_ string, freeze store.Freeze) {
		if n.Frozen = freeze.Holds(); freeze != (store.Freeze{}) {
			c.to.PutFreeze(freeze)
		}
	})
	return n
}

func (c *copier) copyPulls(keys bolt.Keys, n *Counts) {
	n.Pulls = carry(c, "a pull request", keys.Pulls, store.Tx.Pull, func(_ vcs.PullID, pull *store.Pull) { c.to.PutPull(pull) })
	n.Outboxes = carry(c, "an outbox", keys.Outboxes, store.Tx.Outbox, c.to.PutOutbox)
	inbox := func(tx store.Tx, pull vcs.PullID) []store.Event { return tx.Inbox(pull, math.MaxInt) }
	n.Events = carryLists(c, "an inbox", keys.Inboxes, inbox, func(pull vcs.PullID, event store.Event) {
		c.to.lockInbox(pull)
		c.to.queue("INSERT INTO events (inbox, seq, record) VALUES ($1, $2, $3)", key(pull.String()), event.Seq, encode(c.to, event))
	})
	c.continueAfter("events", 0)

	active := c.from.ActivePulls()
	compare(c, "the active pull requests", all, whole(store.Tx.ActivePulls))
	compare(c, "the pull requests at a head", active, func(tx store.Tx, id vcs.PullID) []vcs.PullID { return tx.PullsAt(id.Repo, tx.Pull(id).Head) })
	compare(c, "a pull request's locks", active, store.Tx.LocksOf)
}

func (c *copier) copyRuns(keys bolt.Keys, n *Counts) {
	read := func(tx store.Tx, id string) store.Run {
		run, _ := tx.Run(id)
		return run
	}
	n.Runs = carry(c, "a run", keys.Runs, read, func(id string, run store.Run) {
		if c.to.PutRun(run); !run.Cleaned {
			c.active[id] = runChange{encode(c.to, run), run.Result == nil}
		}
	})
	compare(c, "the active runs", all, whole(store.Tx.ActiveRuns))
	page := func(tx store.Tx, before string) []store.RunEntry {
		return tx.Runs(store.RunFilter{Before: before, Limit: copyPage})
	}
	compare(c, "the list of runs", pages(c, page, func(entry store.RunEntry) string { return entry.ID }), page)
}

// copyStates takes a state's name from its key, which unlike JSON keeps any bytes.
func (c *copier) copyStates(keys bolt.Keys, n *Counts) {
	n.Locks = carry(c, "a lock", keys.Locks, store.Tx.Lock, func(state stack.StateID, lock locks.Lock) {
		lock.State = state
		c.to.PutLock(lock)
	})
	compare(c, "the held locks", all, whole(store.Tx.HeldLocks))
	n.JobRuns = carryLists(c, "a ledger", keys.Ledgers, store.Tx.Ledger, func(state stack.StateID, run store.JobRun) {
		run.State = state
		c.to.PutJobRun(run)
	})
	var owned []stack.StateID
	carry(c, "a repository's state owners", keys.Owners, store.Tx.Owners, func(repo vcs.Repo, found []store.Owner) {
		c.to.PutOwners(repo, found)
		for _, owner := range found {
			owned = append(owned, owner.State)
		}
	})
	n.Owners = len(owned)
	compare(c, "a state's guards", owned, store.Tx.GuardsOn)
	var lineages []string
	n.Readings = carryLists(c, "a state's readings", keys.Readings, store.Tx.ReadingsAt, func(state stack.StateID, reading store.Reading) {
		reading.State = state
		c.to.PutReading(reading)
		lineages = append(lineages, reading.Lineage)
	})
	slices.Sort(lineages)
	compare(c, "a lineage's readings", slices.Compact(lineages), store.Tx.ReadingsOf)
}

func (c *copier) copyHistory(keys bolt.Keys, n *Counts) {
	n.Notices = carryLists(c, "the notifications", all, whole(store.Tx.Notices), func(_ string, notice store.Notice) {
		c.to.queue("INSERT INTO notices (seq, record) VALUES ($1, $2)", notice.Seq, encode(c.to, notice))
		c.to.noteReceiver(notice.Receiver)
	})
	c.continueAfter("notices", 0)

	audit := func(tx store.Tx, before uint64) []store.AuditEntry {
		return tx.Audit(store.AuditFilter{Before: before, Limit: copyPage})
	}
	bounds := pages(c, audit, func(entry store.AuditEntry) uint64 { return entry.Seq })
	n.Audit = carryLists(c, "the audit log", bounds, audit, func(_ uint64, e store.AuditEntry) {
		c.to.queue("INSERT INTO audit (seq, record, repo, by_user) VALUES ($1, $2, $3, $4)", e.Seq, encode(c.to, e), auditRepo(e), key(e.User))
	})
	c.continueAfter("audit", 0)

	deliveries := func(tx store.Tx, before uint64) []store.Delivery { return tx.Deliveries(before, copyPage) }
	bounds = pages(c, deliveries, func(delivery store.Delivery) uint64 { return delivery.Seq })
	n.Deliveries = carryLists(c, "the deliveries", bounds, deliveries, func(_ uint64, delivery store.Delivery) {
		c.to.queue("INSERT INTO deliveries (seq, record) VALUES ($1, $2)", delivery.Seq, encode(c.to, delivery))
	})
	c.continueAfter("deliveries", keys.LastDelivery)
}

// continueAfter moves a table's sequence past its rows, and past a Seq that has none.
func (c *copier) continueAfter(table string, last uint64) {
	c.to.queue("SELECT setval(pg_get_serial_sequence($1, 'seq'), greatest(max(seq), $2, 1)) FROM "+table, table, last)
}

// pages gives the bounds by which a list of the source is read in full.
func pages[K, V any](c *copier, read func(store.Tx, K) []V, boundOf func(V) K) []K {
	bounds := make([]K, 1)
	for {
		page := read(c.from, bounds[len(bounds)-1])
		if len(page) < copyPage {
			return bounds
		}
		bounds = append(bounds, boundOf(page[len(page)-1]))
	}
}
