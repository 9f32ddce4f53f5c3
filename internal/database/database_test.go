package database

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/testtools"
)

func open(t *testing.T, address string) *DB {
	t.Helper()
	db, err := Open(t.Context(), secret.Value(address), Key{1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

func ask(t *testing.T, db *DB, sql string) (answer string) {
	t.Helper()
	if err := db.QueryRow(t.Context(), sql).Scan(&answer); err != nil {
		t.Fatal(err)
	}
	return answer
}

func expectRefusal(t *testing.T, address string, key Key, words string, unreachable bool) {
	t.Helper()
	parsed, _ := url.Parse(address)
	password, _ := parsed.User.Password()
	_, err := Open(t.Context(), secret.Value(address), key)
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), password) ||
		errors.Is(err, ErrUnreachable) != unreachable || Transient(err) != unreachable {
		t.Errorf("want %q (unreachable: %t) and no password, got %v", words, unreachable, err)
	}
}

func TestOpen(t *testing.T) {
	server := testtools.StartPostgres(t)

	t.Run("together", func(t *testing.T) {
		address := server.NewDatabase(t) + "&pool_max_conns=1"
		var group sync.WaitGroup
		for range 5 {
			group.Go(func() {
				if db, err := Open(t.Context(), secret.Value(address), Key{1}); err != nil {
					t.Error(err)
				} else {
					db.Close()
				}
			})
		}
		group.Wait()
		db := open(t, address)
		if got := ask(t, db, "SELECT count(*)::text FROM key_check"); got != "1" || db.Config().MaxConns != 1 {
			t.Errorf("%s check values, and a pool of %d", got, db.Config().MaxConns)
		}
	})

	t.Run("settings", func(t *testing.T) {
		db := open(t, server.NewDatabase(t)+"&synchronous_commit=off&tcp_keepalives_count=7")
		got := ask(t, db, `SELECT concat_ws(' ', current_setting('synchronous_commit'),
			current_setting('idle_in_transaction_session_timeout'), current_setting('tcp_keepalives_count'))`)
		if got != "on 30s 7" || db.Config().MaxConns != poolSize {
			t.Errorf("%s, and a pool of %d", got, db.Config().MaxConns)
		}
	})

	t.Run("refusals", func(t *testing.T) {
		address := server.NewDatabase(t)
		db := open(t, address)
		// An Open that went ahead would try this step again.
		ask(t, db, "DELETE FROM schema_migrations WHERE version = 1 RETURNING ''")
		expectRefusal(t, address, Key{2}, "another --encryption-key", false)
		ask(t, db, "INSERT INTO schema_migrations (version) VALUES (999) RETURNING ''")
		expectRefusal(t, address, Key{1}, "schema has version 999", false)
		ask(t, db, "INSERT INTO river_migration (line, version) VALUES ('main', 998) RETURNING ''")
		expectRefusal(t, address, Key{1}, "job queue has version 998", false)
		expectRefusal(t, strings.Replace(address, "@", "x@", 1), Key{1}, "password authentication failed", false)
		expectRefusal(t, strings.Replace(address, "?", "x?", 1), Key{1}, "does not exist", false)
		expectRefusal(t, address+"&pool_max_conns=many", Key{1}, "is not like", false)
	})

	t.Run("outage", func(t *testing.T) {
		address := server.NewDatabase(t)
		tx, err := open(t, address).Begin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		server.Stop(t)
		_, lost := tx.Exec(t.Context(), "SELECT 1")
		if closed := tx.Commit(t.Context()); !Transient(lost) || !Transient(closed) {
			t.Errorf("not both transient: %v; %v", lost, closed)
		}
		expectRefusal(t, address, Key{1}, "cannot be reached", true)
		server.Start(t)
		open(t, address)
	})
}

func TestKeyDoesNotPrint(t *testing.T) {
	var out bytes.Buffer
	key := Key{171, 171}
	holder := struct{ Key Key }{key}
	fmt.Fprintf(&out, "%v %+v %#v %d %x", key, holder, holder, key, key)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", key, "holder", holder)
	if strings.Count(out.String(), secret.Masked) != 7 {
		t.Error(out.String())
	}
}
