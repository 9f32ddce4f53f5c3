package work

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
)

func TestAStoreThatIsAwayCountsAsNoRefusal(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	if err = errors.Join(err, db.Close()); err != nil {
		t.Fatal(err)
	}
	var b Backoff
	b.Fail(MarkedStore{db}.View(t.Context(), func(store.Tx) {}))
	b.Fail(MarkedStore{db}.Update(t.Context(), func(store.Tx) {}))
	if b.Fail(errors.New("404")); b.Failures != 3 || b.Refusals != 1 {
		t.Errorf("got %+v, want three failures and one refusal", b)
	}
}
