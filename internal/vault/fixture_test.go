package vault

import (
	"context"
	"io"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/testtools"
)

var server testtools.SharedPostgres

func TestMain(m *testing.M) {
	m.Run()
	server.Close()
}

func newVault(t *testing.T) *Vault {
	t.Helper()
	db, err := database.Open(t.Context(), secret.Value(server.Get(t).NewDatabase(t)), database.Key{1})
	check(t, err)
	t.Cleanup(db.Close)
	return New(db)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readAll(ctx context.Context, v *Vault, name string) ([]byte, error) {
	file, err := v.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

func expectContent(t *testing.T, v *Vault, name, want string) {
	t.Helper()
	if got, err := readAll(t.Context(), v, name); err != nil || string(got) != want {
		t.Fatalf("%s holds %d bytes, %.40q, with %v; want %d, %.40q", name, len(got), got, err, len(want), want)
	}
}
