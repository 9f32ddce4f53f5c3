package main

import (
	"bytes"
	"encoding/base64"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/testtools"
)

const keptState = "states/example.com%2Facme%2Finfra/app/default/terraform.tfstate"

func TestCommandsOnASharedDatabase(t *testing.T) {
	server := testtools.StartPostgres(t)
	for name, test := range map[string]func(*testing.T, *database.DB){"files": testFiles, "migrate-store": testMigrateStore} {
		t.Run(name, func(t *testing.T) {
			url, key := server.NewDatabase(t), database.Key{7}
			t.Setenv("SLUICE_DATABASE_URL", url)
			t.Setenv("SLUICE_ENCRYPTION_KEY_FILE", fileWith(t, base64.StdEncoding.EncodeToString(key[:])+"\n"))
			db, err := database.Open(t.Context(), secret.Value(url), key)
			if err != nil {
				t.Fatal(err)
			}
			defer db.Close()
			test(t, db)
		})
	}
}

// expectSaid matches what a command prints, followed by "failed: " and its error, and returns the last group.
func expectSaid(t *testing.T, pattern string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	cmd := newRootCommand()
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	cmd.SetArgs(args)
	err := cmd.ExecuteContext(t.Context())
	if err != nil {
		out.WriteString("failed: " + err.Error())
	}
	match := regexp.MustCompile("(?s)" + pattern).FindStringSubmatch(out.String())
	if match == nil || err != nil && !strings.Contains(pattern, "failed: ") {
		t.Fatalf("%q gave:\n%s\nwant %s", args, &out, pattern)
	}
	return match[len(match)-1]
}

func testFiles(t *testing.T, db *database.DB) {
	first, second := fileWith(t, `{"serial": 1}`), fileWith(t, "\ufeff"+`{"serial": 2}`)
	expectSaid(t, `^Wrote \S+\n$`, "files", "put", keptState, first)
	saved := expectSaid(t, `is in (backups/\S+)\.\n$`, "files", "put", keptState, second)
	expectSaid(t, `^{"serial": 1}$`, "files", "get", saved)
	expectSaid(t, `^NAME +BYTES +WRITTEN\n`+keptState+` +13 +2\S+Z\n$`, "files", "list", "states/")

	for pattern, args := range map[string][]string{
		"not a JSON object":        {"put", keptState, fileWith(t, `{"serial": 3`)},
		"no run would read":        {"put", "states/example.com/acme/infra/app/default/terraform.tfstate", first},
		"only those can be":        {"put", "runs/a/log", first},
		"not a file below":         {"remove", "states"},
		"has no file .states/exa":  {"remove", "states/example.com%2Facme%2Finfra"},
		"is a directory":           {"remove", strings.TrimSuffix(saved, "/terraform.tfstate")},
		"has no file .backups/x":   {"get", "backups/x"},
		"must be 32 bytes":         {"list", "--encryption-key", "short"},
		"database-url-file, not b": {"list", "--database-url", os.Getenv("SLUICE_DATABASE_URL"), "--database-url-file", first},
	} {
		expectSaid(t, "^failed: .*"+pattern, append([]string{"files"}, args...)...)
	}

	execute := func(sql string) {
		if _, err := db.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	execute(`INSERT INTO leases (run, holder, worker, until, writes) VALUES ('apply-1', 'a', 'w', now(), 'state'), ('plan-1', 'b', 'w', now(), NULL)`)
	expectSaid(t, "^failed: .*run apply-1 may be writing", "files", "put", keptState, first)
	expectSaid(t, "^failed: .*run apply-1 may be writing", "files", "remove", keptState)
	expectSaid(t, "^Wrote", "files", "put", "backups/note", fileWith(t, "any text"))
	expectSaid(t, `^{"serial": 2}$`, "files", "get", keptState)

	execute(`UPDATE leases SET result = '' WHERE run = 'apply-1'`)
	saved = expectSaid(t, `^Removed .* is in (backups/\S+)\.\n$`, "files", "remove", keptState)
	expectSaid(t, "^failed: .*has no file", "files", "get", keptState)
	expectSaid(t, `^{"serial": 2}$`, "files", "get", saved)
	expectSaid(t, "for good", "files", "remove", saved)
	expectSaid(t, "^failed: .*has no file", "files", "remove", saved)
}
