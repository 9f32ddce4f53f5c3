package bolt

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/bbolt"
)

// tx remembers its first error, which fails the whole transaction.
type tx struct {
	raw *bbolt.Tx
	err error
}

func (t *tx) check(in bucket, key string, err error) bool {
	if err != nil && t.err == nil {
		t.err = fmt.Errorf("store: %s %q: %w", in, key, err)
	}
	return t.err == nil
}

func key(parts ...string) string { return strings.Join(parts, "\x00") }

// timeKey sorts as its time does.
func timeKey(at time.Time) string { return at.UTC().Format("20060102150405.000000000") }

func seqKey(seq uint64) string { return string(binary.BigEndian.AppendUint64(nil, seq)) }

func (t *tx) nextSeq(of bucket) uint64 {
	seq, err := t.raw.Bucket([]byte(of)).NextSequence()
	t.check(of, "", err)
	return seq
}

func get[T any](t *tx, from bucket, key string, into *T) bool {
	data := t.raw.Bucket([]byte(from)).Get([]byte(key))
	return data != nil && t.err == nil && t.check(from, key, json.Unmarshal(data, into))
}

func put[T any](t *tx, in bucket, key string, value T) {
	data, err := json.Marshal(value)
	if t.check(in, key, err) {
		t.check(in, key, t.raw.Bucket([]byte(in)).Put([]byte(key), data))
	}
}

func (t *tx) remove(from bucket, key string) {
	t.check(from, key, t.raw.Bucket([]byte(from)).Delete([]byte(key)))
}

// index keeps an entry for as long as present is true.
func index[T any](t *tx, in bucket, key string, value T, present bool) {
	if present {
		put(t, in, key, value)
	} else {
		t.remove(in, key)
	}
}

// scan yields the values whose keys start with prefix, with the rest of each key.
func scan[T any](t *tx, from bucket, prefix string) func(yield func([]byte, T) bool) {
	return func(yield func([]byte, T) bool) {
		cursor := t.raw.Bucket([]byte(from)).Cursor()
		for k, data := cursor.Seek([]byte(prefix)); k != nil && bytes.HasPrefix(k, []byte(prefix)); k, data = cursor.Next() {
			var value T
			if !t.check(from, string(k), json.Unmarshal(data, &value)) || !yield(k[len(prefix):], value) {
				return
			}
		}
	}
}

// all gives the values whose keys start with prefix.
func all[T any](t *tx, from bucket, prefix string) []T {
	var values []T
	for _, value := range scan[T](t, from, prefix) {
		values = append(values, value)
	}
	return values
}
