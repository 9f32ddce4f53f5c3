package postgres

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// table is one whose records are read by a key, and so can be cached.
type table struct {
	// read gives key and record for many keys.
	read string
	// upsert takes the key, the record and the other columns. It gives a row if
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
		forEach(t.queue(from.read, keys), func() { c.records[string(found)] = append(c.records[string(found)], record) }, &found, &record)
		t.flush()
	}
	if t.err != nil {
		return nil
	}
	return c.records[string(key)]
}

// get decodes afresh each time, since callers change what they are given.
func get[T any](t *tx, from *table, key []byte) (value T, found bool) {
	if records := t.records(from, key); len(records) > 0 {
		return decode[T](t, records[0]), t.err == nil
	}
	return value, false
}

// getAll is get where a key has many records.
func getAll[T any](t *tx, from *table, key []byte) (values []T) {
	for _, record := range t.records(from, key) {
		values = append(values, decode[T](t, record))
	}
	return values
}

// listAndKeep gives the records of a query of key and record, and caches them.
func listAndKeep[T any](t *tx, from *table, sql string, args ...any) (values []T) {
	var key, record []byte
	forEach(t.queue(sql, args...), func() {
		t.cache(from).records[string(key)] = [][]byte{record}
		values = append(values, decode[T](t, record))
	}, &key, &record)
	return settled(t, &values)
}

// put gives nil if the record is known to be there already.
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
