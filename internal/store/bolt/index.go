package bolt

import (
	"bytes"
	"iter"

	"go.etcd.io/bbolt"
)

// term is a field with a value. An index has a key for each term of each record.
type term struct{ field, value string }

func (m term) prefix() string { return key(m.field, m.value, "") }

func (t *tx) indexTerms(in bucket, id string, terms []term, present bool) {
	for _, m := range terms {
		if m.value != "" {
			index(t, in, m.prefix()+id, 0, present)
		}
	}
}

// last sorts after every key that Sluice writes.
const last = "\xff\xff\xff\xff\xff\xff\xff\xff\xff"

// walk steps through the keys that have one prefix, from the end.
type walk struct {
	cursor *bbolt.Cursor
	prefix string
	// at is the key that the cursor is on, or nil.
	at []byte
}

// nearby is how many steps cost about as much as one seek.
const nearby = 8

// below gives the greatest id under a bound, which counts too if orAt is set. Bounds must not rise.
func (w *walk) below(bound string, orAt bool) (string, bool) {
	want := []byte(w.prefix + bound)
	fits := func() bool {
		order := bytes.Compare(w.at, want)
		return w.at != nil && (order < 0 || orAt && order == 0)
	}
	for steps := 0; steps < nearby && w.at != nil && !fits(); steps++ {
		w.at, _ = w.cursor.Prev()
	}
	if !fits() {
		if w.at, _ = w.cursor.Seek(want); w.at == nil {
			w.at, _ = w.cursor.Last()
		} else if !fits() {
			w.at, _ = w.cursor.Prev()
		}
	}
	id, ok := bytes.CutPrefix(w.at, []byte(w.prefix))
	return string(id), ok && w.at != nil
}

// newest yields the ids of the records that have all terms with a value, the
// greatest first. Each index skips ahead to where the others are, so no record
// is read that does not match.
func (t *tx) newest(records, indexed bucket, terms []term, before string) iter.Seq[string] {
	var walks []walk
	for _, m := range terms {
		if m.value != "" {
			walks = append(walks, walk{cursor: t.raw.Bucket([]byte(indexed)).Cursor(), prefix: m.prefix()})
		}
	}
	if walks == nil {
		walks = []walk{{cursor: t.raw.Bucket([]byte(records)).Cursor()}}
	}
	if before == "" {
		before = last
	}
	return func(yield func(string) bool) {
		at, agreed := before, 0
		for i := 0; t.err == nil; i++ {
			id, ok := walks[i%len(walks)].below(at, agreed > 0)
			if !ok {
				return
			}
			if id != at {
				at, agreed = id, 0
			}
			if agreed++; agreed == len(walks) {
				if agreed = 0; !yield(at) {
					return
				}
			}
		}
	}
}

// page reads the first records that ids name. note gets each before it is added.
func page[T any](t *tx, from bucket, ids iter.Seq[string], limit int, note func(id string, record *T)) []T {
	var found []T
	for id := range ids {
		var record T
		if len(found) >= limit || !get(t, from, id, &record) {
			break
		}
		note(id, &record)
		found = append(found, record)
	}
	return found
}
