package server

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
)

func TestAStoreThatIsAwayUsesUpNoPatienceWithTheForge(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	var retry backoff
	retry.fail(markingStore{db}.View(t.Context(), func(store.Tx) {}))
	retry.fail(markingStore{db}.Update(t.Context(), func(store.Tx) {}))
	if retry.fail(errors.New("404")); retry.failures != 3 || retry.refusals != 1 {
		t.Errorf("got %+v, want three failures and one refusal", retry)
	}
}
