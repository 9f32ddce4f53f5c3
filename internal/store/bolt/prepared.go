package bolt

import (
	"time"

	"github.com/sluice/sluice/internal/store"
)

func (t *tx) Prepared(key string) (note store.Prepared) {
	get(t, prepared, key, &note)
	return note
}

func (t *tx) PutPrepared(key string, note store.Prepared) { put(t, prepared, key, note) }

func (t *tx) PrunePrepared(before time.Time, limit int) int {
	var old []string
	for key, note := range scan[store.Prepared](t, prepared, "") {
		if len(old) >= limit {
			break
		}
		if note.Used.Before(before) {
			old = append(old, string(key))
		}
	}
	for _, key := range old {
		t.remove(prepared, key)
	}
	return len(old)
}
