package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/vcs"
)

// maxQueued bounds the memory that waiting writes take.
const maxQueued = 2000

// tx remembers its first error, which fails the whole transaction. Its writes
// wait in a batch, and travel with the next read.
type tx struct {
	ctx   context.Context //nolint:containedctx // The methods of store.Tx take none.
	raw   pgx.Tx
	err   error
	batch *pgx.Batch

	caches map[*table]*cache
	// events wait longer than other writes, since they lock their inboxes.
	events []waitingEvent

	inboxes     []vcs.PullID
	receivers   []string
	changedRuns map[string]runChange
}

func newTx(ctx context.Context, raw pgx.Tx) *tx {
	return &tx{ctx: ctx, raw: raw, batch: &pgx.Batch{}, caches: map[*table]*cache{}, changedRuns: map[string]runChange{}}
}

func (t *tx) check(err error) {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("store: %w", err)
	}
}

func (t *tx) queue(sql string, args ...any) *pgx.QueuedQuery {
	if t.batch.Len() >= maxQueued {
		t.flush()
	}
	return t.batch.Queue(sql, args...)
}

func (t *tx) flush() {
	batch := t.batch
	if t.batch = new(pgx.Batch); t.err == nil && batch.Len() > 0 {
		t.check(t.raw.SendBatch(t.ctx, batch).Close())
	}
}

// forEach has each row of a query scanned into columns, and then calls visit, once the batch is sent.
func forEach(query *pgx.QueuedQuery, visit func(), columns ...any) {
	query.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, columns, func() error {
			visit()
			return nil
		})
		return err
	})
}

// list gives the records of a query with one column.
func list[T any](t *tx, sql string, args ...any) (values []T) {
	var record []byte
	forEach(t.queue(sql, args...), func() { values = append(values, decode[T](t, record)) }, &record)
	return settled(t, &values)
}

// numbered gives the records of a query of seq and record.
func numbered[T any](t *tx, seqOf func(*T) *uint64, sql string, args ...any) (values []T) {
	var seq uint64
	var record []byte
	forEach(t.queue(sql, args...), func() {
		value := decode[T](t, record)
		*seqOf(&value) = seq
		values = append(values, value)
	}, &seq, &record)
	return settled(t, &values)
}

// settled sends the batch, and gives what it has collected unless it failed.
func settled[T any](t *tx, values *[]T) []T {
	if t.flush(); t.err != nil {
		return nil
	}
	return *values
}

func encode[T any](t *tx, value T) []byte {
	record, err := json.Marshal(value)
	t.check(err)
	return record
}

func decode[T any](t *tx, record []byte) T {
	var value, none T
	if err := json.Unmarshal(record, &value); err != nil {
		t.check(fmt.Errorf("reading a %T: %w", value, err))
		return none
	}
	return value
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

// timeKey sorts as its time does, to the nanosecond that timestamptz lacks.
func timeKey(at time.Time) string { return at.UTC().Format("20060102150405.000000000") }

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
