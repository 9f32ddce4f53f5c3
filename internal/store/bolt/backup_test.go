package bolt

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
)

func TestABackupHasReadingsAndNoSessions(t *testing.T) {
	original, copied := filepath.Join(t.TempDir(), "db"), filepath.Join(t.TempDir(), "db")
	s, err := Open(original)
	if err != nil {
		t.Fatal(err)
	}
	err = s.Update(t.Context(), func(tx store.Tx) {
		tx.PutReading(store.Reading{State: "a", Snapshot: stack.Snapshot{Lineage: "x"}})
		tx.PutSession("id", store.Session{})
	})
	if err := errors.Join(err, s.Backup(t.Context(), copied, func(store.Tx) {}), s.Close()); err != nil {
		t.Fatal(err)
	}
	for path, wantSession := range map[string]bool{original: true, copied: false} {
		s, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		err = s.View(t.Context(), func(tx store.Tx) {
			if _, found := tx.Session("id"); found != wantSession || len(tx.ReadingsOf("x")) != 1 {
				t.Errorf("%s: session %t, readings %v", path, found, tx.ReadingsOf("x"))
			}
		})
		if err := errors.Join(err, s.Close()); err != nil {
			t.Fatal(err)
		}
	}
}
