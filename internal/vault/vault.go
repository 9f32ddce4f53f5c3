// Package vault keeps files in PostgreSQL, encrypted, for machines that share no disk.
//
// Names, sizes and times are not hidden. Whoever can write to the database can
// remove a file or bring back an earlier version, but cannot make up content.
package vault

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/database"
)

// Vault implements executor.Depot. It is safe for concurrent use.
type Vault struct{ db *database.DB }

var _ executor.Depot = (*Vault)(nil)

// New gives the vault in a database.
func New(db *database.DB) *Vault { return &Vault{db: db} }

// Entry describes a file.
type Entry struct {
	Name    string
	Size    int64
	Written time.Time
}

// Entries describes, sorted by name, the files at any depth under a directory. The top one is "" or ".".
func (v *Vault) Entries(ctx context.Context, dir string) ([]Entry, error) {
	query, args := `SELECT name, size, written FROM files`, pgx.NamedArgs{}
	if dir != "" && dir != "." {
		query += ` WHERE name > @after AND name < @before`
		args["after"], args["before"] = bounds(strings.TrimSuffix(dir, "/"))
	}
	rows, _ := v.db.Query(ctx, query+` ORDER BY name`, args) // The rows carry the error.
	entries, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Entry])
	return entries, during("listing", dir, err)
}

// List implements executor.Depot.
func (v *Vault) List(ctx context.Context, dir string) ([]string, error) {
	entries, err := v.Entries(ctx, dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, err
}

// Remove implements executor.Depot.
func (v *Vault) Remove(ctx context.Context, name string) error {
	name = strings.TrimSuffix(name, "/")
	after, before := bounds(name)
	return v.change(ctx, "removing", name, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `DELETE FROM files WHERE name = $1 OR name > $2 AND name < $3`, name, after, before)
		return err
	})
}

// bounds enclose the names under a directory, as "0" is the byte after "/".
func bounds(dir string) (after, before string) { return dir + "/", dir + "0" }

func (v *Vault) change(ctx context.Context, action, name string, work func(pgx.Tx) error) error {
	if !fs.ValidPath(name) || name == "." || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%q is not a file's name like states/a/b: %w", name, fs.ErrInvalid)
	}
	return during(action, name, v.write(ctx, work))
}

// write relies on each statement seeing what was committed while it waited for a row.
func (v *Vault) write(ctx context.Context, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, v.db, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if err := database.PassFence(ctx, tx); err != nil {
			return err
		}
		return work(tx)
	})
}

func during(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s in the database: %w", action, name, err)
}
