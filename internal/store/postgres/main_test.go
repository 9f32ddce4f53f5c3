package postgres

import (
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store/storetest"
	"github.com/sluice/sluice/internal/testing/testtools"
)

var server testtools.SharedPostgres

func TestMain(m *testing.M) {
	m.Run()
	server.Close()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func emptyDatabase(t testing.TB) *database.DB {
	t.Helper()
	db, err := database.Open(t.Context(), secret.Value(server.Get(t).NewDatabase(t)), database.Key{})
	must(t, err)
	t.Cleanup(db.Close)
	return db
}

// A Store keeps nothing between transactions, so there is nothing to close.
type closable struct{ *Store }

func (closable) Close() error { return nil }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		db := emptyDatabase(t)
		return func() (storetest.Store, error) { return closable{New(db, nil)}, nil }
	})
}
