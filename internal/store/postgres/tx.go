package postgres

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// maxQueued bounds the memory that waiting writes take.
const maxQueued = 2000

// tx implements store.Tx. Its writes wait in a batch, and travel with the next read.
type tx struct {
	store.Records
	ctx   context.Context //nolint:containedctx // The methods of store.Tx take none.
	raw   pgx.Tx
	batch *pgx.Batch

	caches map[*table]*cache
	// events wait longer than other writes, since they lock their inboxes.
	events []waitingEvent

	inboxes     []vcs.PullID
	receivers   []string
	changedRuns map[string]runChange
}

func newTx(ctx context.Context, raw pgx.Tx) *tx {
	t := &tx{ctx: ctx, raw: raw, batch: &pgx.Batch{}, caches: map[*table]*cache{}, changedRuns: map[string]runChange{}}
	t.Backend = t
	return t
}

var tables = map[store.Table]*table{
	store.PullTable: pulls, store.OutboxTable: outboxes, store.RunTable: runs, store.LockTable: lockTable, store.OwnerTable: owners,
	store.CatalogTable: knownStacks, store.DriftTable: driftWatches, store.PreparedTable: prepared, store.TallyTable: tallies,
	store.SessionTable: sessions, store.SingletonTable: singletons,
}

func (t *tx) Get(from store.Table, name string) []byte {
	if records := t.records(tables[from], key(name)); len(records) > 0 {
		return records[0]
	}
	return nil
}

func (t *tx) Put(in store.Table, name string, record []byte) { t.put(tables[in], key(name), record) }

func (t *tx) Remove(from store.Table, name string) { t.remove(tables[from], key(name)) }

func encode[T any](t *tx, value T) []byte { return store.Encode(&t.Records, value) }

func decode[T any](t *tx, record []byte) T { return store.Decode[T](&t.Records, record) }

func (t *tx) queue(sql string, args ...any) *pgx.QueuedQuery {
	if t.batch.Len() >= maxQueued {
		t.flush()
	}
	return t.batch.Queue(sql, args...)
}

func (t *tx) flush() {
	batch := t.batch
	t.batch = new(pgx.Batch)
	if batch.Len() > 0 {
		t.Check(t.raw.SendBatch(t.ctx, batch).Close())
	}
}

// forEach has each row of a query scanned into columns, and then calls visit, once the batch is sent.
func (t *tx) forEach(query *pgx.QueuedQuery, visit func(), columns ...any) {
	query.Query(func(rows pgx.Rows) error {
		// A failure has to pass through pgx as an error, or the connection would be left in the middle of a batch.
		_, err := pgx.ForEachRow(rows, columns, func() error { return t.Try(visit) })
		return err
	})
}

// list returns the records of a query with one column.
func list[T any](t *tx, sql string, args ...any) (values []T) {
	var record []byte
	t.forEach(t.queue(sql, args...), func() { values = append(values, decode[T](t, record)) }, &record)
	return settled(t, &values)
}

// numbered returns the records of a query of seq and record.
func numbered[T any](t *tx, seqOf func(*T) *uint64, sql string, args ...any) (values []T) {
	var seq uint64
	var record []byte
	t.forEach(t.queue(sql, args...), func() {
		value := decode[T](t, record)
		*seqOf(&value) = seq
		values = append(values, value)
	}, &seq, &record)
	return settled(t, &values)
}

// settled sends the batch, and returns what it has collected.
func settled[T any](t *tx, values *[]T) []T {
	t.flush()
	return *values
}

// maxKey lets two keys fit an index entry, which holds about 2700 bytes.
const maxKey = 1024

// key is the value of an indexed column. Long ones stay apart, but sort by their beginning only.
func key[S ~string](parts ...S) []byte {
	var whole []byte
	for i, part := range parts {
		if i > 0 {
			whole = append(whole, 0)
		}
		whole = append(whole, part...)
	}
	if len(whole) <= maxKey {
		// A nil slice would be NULL.
		return append([]byte{}, whole...)
	}
	sum := sha256.Sum256(whole)
	return append(whole[:maxKey], sum[:]...)
}

// seqBound is above all for zero.
func seqBound(before uint64) int64 {
	if before == 0 || before > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(before)
}

// filter is the WHERE of a query whose conditions are optional, with the query's arguments.
type filter struct {
	conditions []string
	args       []any
}

func (f *filter) add(comparison, value string) {
	if value != "" {
		f.args = append(f.args, key(value))
		f.conditions = append(f.conditions, fmt.Sprintf("%s $%d", comparison, len(f.args)))
	}
}

func (f *filter) where() string { return " WHERE " + strings.Join(f.conditions, " AND ") }

// table is one whose records are read by a key, and so can be cached.
type table struct {
	// read returns key and record for many keys.
	read string
	// upsert takes the key, the record and the other columns. It returns a row if
	// it has changed anything, which tells whether the record is a new one.
	upsert, remove string
}

var (
	pulls        = keyed("pulls", "id", "open_at", "active")
	outboxes     = keyed("outboxes", "id", "active")
	runs         = keyed("runs", "entry", "repo", "stack", "state", "by_user", "active")
	lockTable    = keyed("locks")
	owners       = keyed("owners")
	knownStacks  = keyed("known_stacks", "repo")
	driftWatches = keyed("drift_watches")
	prepared     = keyed("prepared", "used")
	tallies      = keyed("tallies")
	sessions     = keyed("sessions", "expires")
	singletons   = keyed("singletons")

	ledger      = byState("ledger")
	stateGuards = byState("state_guards")
	readings    = byState("readings")

	readingsByLineage = &table{read: "SELECT key, record FROM readings WHERE key = ANY ($1)"}
)

// keyed is a table with one record for each key, from which its other columns follow.
func keyed(name string, others ...string) *table {
	columns, values, updates := "key", "$1", []string{}
	for i, column := range append([]string{"record"}, others...) {
		columns += ", " + column
		values += fmt.Sprintf(", $%d", i+2)
		updates = append(updates, column+" = excluded."+column)
	}
	return &table{
		read: "SELECT key, record FROM " + name + " WHERE key = ANY ($1)",
		upsert: fmt.Sprintf("INSERT INTO %[1]s (%s) VALUES (%s) ON CONFLICT (key) DO UPDATE SET %s WHERE %[1]s.record <> excluded.record RETURNING xmax = 0",
			name, columns, values, strings.Join(updates, ", ")),
		remove: "DELETE FROM " + name + " WHERE key = $1",
	}
}

// byState is a table whose records are read for a state, all together, and written one by one.
func byState(name string) *table {
	return &table{
		read:   "SELECT state, record FROM " + name + " WHERE state = ANY ($1) ORDER BY state, key",
		upsert: "INSERT INTO " + name + " (state, key, record) VALUES ($1, $2, $3) ON CONFLICT (state, key) DO UPDATE SET record = excluded.record",
		remove: "DELETE FROM " + name + " WHERE state = $1 AND key = $2",
	}
}

// cache is what a transaction knows of a table, and what it is likely to ask next.
type cache struct {
	// records has an empty entry for a key that is known to have none.
	records map[string][][]byte
	likely  [][]byte
	place   map[string]int
	ahead   int
}

func (t *tx) cache(of *table) *cache {
	if t.caches[of] == nil {
		t.caches[of] = &cache{records: map[string][][]byte{}, place: map[string]int{}}
	}
	return t.caches[of]
}

// expect notes a key that may be read after those expected before it.
func (t *tx) expect(in *table, key []byte) {
	c := t.cache(in)
	if _, known := c.place[string(key)]; !known && len(key) > 0 {
		c.place[string(key)] = len(c.likely)
		c.likely = append(c.likely, key)
	}
}

// withLikely adds the keys expected next, more at each miss: a pass over all
// takes few round trips, and a look at a few does not fetch thousands.
func (c *cache) withLikely(key []byte) [][]byte {
	keys := [][]byte{key}
	at, expected := c.place[string(key)]
	if !expected {
		return keys
	}
	for i := 1; i < len(c.likely) && len(keys) <= c.ahead; i++ {
		next := c.likely[(at+i)%len(c.likely)]
		if _, known := c.records[string(next)]; !known {
			keys = append(keys, next)
		}
	}
	c.ahead = min(4*c.ahead+3, 1000)
	return keys
}

func (t *tx) records(from *table, key []byte) [][]byte {
	c := t.cache(from)
	if _, known := c.records[string(key)]; !known {
		keys := c.withLikely(key)
		for _, key := range keys {
			c.records[string(key)] = nil
		}
		var found, record []byte
		t.forEach(t.queue(from.read, keys), func() { c.records[string(found)] = append(c.records[string(found)], record) }, &found, &record)
		t.flush()
	}
	return c.records[string(key)]
}

// getAll reads a key that has many records.
func getAll[T any](t *tx, from *table, key []byte) (values []T) {
	for _, record := range t.records(from, key) {
		values = append(values, decode[T](t, record))
	}
	return values
}

// listAndKeep returns the records of a query of key and record, and caches them.
func listAndKeep[T any](t *tx, from *table, sql string, args ...any) (values []T) {
	var key, record []byte
	t.forEach(t.queue(sql, args...), func() {
		t.cache(from).records[string(key)] = [][]byte{record}
		values = append(values, decode[T](t, record))
	}, &key, &record)
	return settled(t, &values)
}

// put returns nil if the record is known to be there already.
func (t *tx) put(in *table, key, record []byte, others ...any) *pgx.QueuedQuery {
	c := t.cache(in)
	if old := c.records[string(key)]; len(old) > 0 && bytes.Equal(old[0], record) {
		return nil
	}
	c.records[string(key)] = [][]byte{record}
	return t.queue(in.upsert, append([]any{key, record}, others...)...)
}

func (t *tx) remove(from *table, key []byte) {
	t.cache(from).records[string(key)] = nil
	t.queue(from.remove, key)
}

// changeState runs a statement of a table that is read by state.
func (t *tx) changeState(in *table, sql string, state []byte, args ...any) {
	delete(t.cache(in).records, string(state))
	t.queue(sql, append([]any{state}, args...)...)
}

// Follower adds to an Update that has Changes, just before its commit. Like the
// Update it may run more than once, and its error fails the whole.
type Follower func(ctx context.Context, tx pgx.Tx, changes Changes) error

// Changes are what an Update has left for someone to act on. No list has repeats.
type Changes struct {
	// Inboxes have got an event.
	Inboxes []vcs.PullID
	// Runs are sorted by ID.
	Runs []RunChange
	// Receivers have got a notice.
	Receivers []string
}

// RunChange is the last version of a run that was put with a real change.
type RunChange struct {
	store.Run
	// New means that the store did not have the run.
	New bool
}

// runChange has the record as it was put, since the caller may change its Run afterwards.
type runChange struct {
	record []byte
	added  bool
}

// finish sends what is still queued, and tells the follower.
func (t *tx) finish(follow Follower) error {
	t.queueEvents()
	t.flush()
	if follow == nil || len(t.inboxes)+len(t.changedRuns)+len(t.receivers) == 0 {
		return nil
	}
	changes := Changes{Inboxes: t.inboxes, Receivers: t.receivers}
	for _, id := range slices.Sorted(maps.Keys(t.changedRuns)) {
		change := t.changedRuns[id]
		changes.Runs = append(changes.Runs, RunChange{Run: decode[store.Run](t, change.record), New: change.added})
	}
	return follow(t.ctx, t.raw, changes)
}

// run does a transaction's work, and all that is left before its commit.
func (t *tx) run(work func(store.Tx), follow Follower) error {
	var refusal error
	err := t.Try(func() {
		work(t)
		refusal = t.finish(follow)
	})
	return cmp.Or(err, refusal)
}
