package database

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/testing/golden"
	"github.com/sluice/sluice/internal/testing/testtools"
)

// everything gives each table's columns and rows.
const everything = `
	SELECT string_agg(query_to_xml_and_xmlschema(format('SELECT * FROM %I', tablename), true, false, '')::text, '' ORDER BY tablename)
	FROM pg_tables WHERE schemaname = current_schema()`

func TestANewerSchemaIsRefusedUntouched(t *testing.T) {
	server := testtools.StartPostgres(t)
	for want, later := range map[string]string{
		"schema has version 999":    "INSERT INTO schema_migrations (version) VALUES (999)",
		"job queue has version 998": "INSERT INTO river_migration (line, version) VALUES ('main', 998)",
	} {
		address := server.NewDatabase(t)
		db := open(t, address)
		// An Open that went ahead would put this table back.
		if _, err := db.Exec(t.Context(), later+"; DROP TABLE key_check"); err != nil {
			t.Fatal(err)
		}
		before := ask(t, db, everything)
		expectRefusal(t, address, Key{1}, want, false)
		if ask(t, db, everything) != before {
			t.Errorf("%s: the database was changed", want)
		}
	}
}

// A database never takes a step again, so an edit would leave old and new databases apart.
func TestMigrationsArePinned(t *testing.T) {
	all, err := migrations()
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, m := range all {
		lines = append(lines, fmt.Sprintf("%03d %x", m.version, sha256.Sum256([]byte(m.sql))))
	}
	golden.Pin(t, "migrations", lines)
}
