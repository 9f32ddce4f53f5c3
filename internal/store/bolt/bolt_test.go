package bolt

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		path := filepath.Join(t.TempDir(), "sluice.db")
		return func() (storetest.Store, error) { return Open(path) }
	})
}

func TestAnotherFormatIsRefusedUntouched(t *testing.T) {
	for want, written := range map[string]struct{ bucket, format string }{
		"format 99, which is newer": {string(meta), "99"},
		"names no format":           {string(meta), "one"},
		"it is not Sluice's":        {"runLocks", "1"},
	} {
		path := filepath.Join(t.TempDir(), "sluice.db")
		// bbolt adds a free list to such a file as soon as it is opened for writing.
		db, err := bbolt.Open(path, 0o600, &bbolt.Options{NoFreelistSync: true})
		if err != nil {
			t.Fatal(err)
		}
		err = db.Update(func(tx *bbolt.Tx) error {
			b, err := tx.CreateBucket([]byte(written.bucket))
			if err != nil {
				return err
			}
			return b.Put([]byte(formatKey), []byte(written.format))
		})
		if err := errors.Join(err, db.Close()); err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadFile(path)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}

func TestFormat1IsRaisedExceptForAnExport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sluice.db")
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucket([]byte(meta))
		if err != nil {
			return err
		}
		return b.Put([]byte(formatKey), []byte("1"))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		open func(string) (*Store, error)
		want string
	}{{OpenToExport, "1"}, {Open, strconv.Itoa(format)}} {
		s, err := step.open(path)
		if err != nil {
			t.Fatal(err)
		}
		err = s.Export(t.Context(), func(read store.Tx, keys Keys) {
			if got := read.(*tx).raw.Bucket([]byte(meta)).Get([]byte(formatKey)); string(got) != step.want || keys.Readings != nil {
				t.Errorf("the format is %s, want %s; the readings are %q", got, step.want, keys.Readings)
			}
		})
		if err := errors.Join(err, s.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAFileThatACrashLeftEmptyIsNew(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sluice.db")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Close(); err != nil {
		t.Error(err)
	}
}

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

func TestADamagedLockIsNotTakenForAFreeOne(t *testing.T) {
	s, err := Open(filepath.Join(t.TempDir(), "sluice.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if err := s.Update(t.Context(), func(w store.Tx) { w.(*tx).Put(store.LockTable, "state", []byte("{")) }); err != nil {
		t.Fatal(err)
	}
	err = s.View(t.Context(), func(r store.Tx) { t.Errorf("the read returned %+v", r.Lock("state")) })
	if err == nil || !strings.Contains(err.Error(), `reading the locks.Lock "state"`) {
		t.Fatalf("the error is %v", err)
	}
}
