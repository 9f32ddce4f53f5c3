package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/blob"
	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/internal/store/postgres"
)

func newMigrateStoreCommand() *cobra.Command {
	var shared databaseFlags
	var dataDir string
	command := &cobra.Command{
		Use:   "migrate-store --data-dir DIR --database-url URL --encryption-key KEY",
		Short: "Copy a stopped server's records, states and logs into PostgreSQL",
		Long: "Copy a stopped server's records, states and logs into an unused PostgreSQL database, and check the copy.\n\n" +
			"The data directory keeps all that it has. An attempt that failed can be run again.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			dataDir = cmp.Or(dataDir, os.Getenv(variableFor("data-dir")))
			records, err := openStopped(dataDir)
			if err != nil {
				return err
			}
			defer records.Close()
			db, err := shared.open(command.Context())
			if err != nil {
				return err
			}
			defer db.Close()
			m := storeMigration{dataDir: dataDir, records: records, db: db, files: blob.New(db), out: command.OutOrStdout(), warnings: command.ErrOrStderr()}
			return m.run(command.Context())
		},
	}
	command.Flags().StringVar(&dataDir, "data-dir", "", "the stopped server's `directory` (or SLUICE_DATA_DIR)")
	shared.bind(command.Flags())
	return command
}

// openStopped also keeps a server from starting until the store is closed.
func openStopped(dataDir string) (*bolt.Store, error) {
	if dataDir == "" {
		return nil, errors.New("give --data-dir, the directory of the server that is to move")
	}
	if err := datadir.Check(dataDir); err != nil {
		return nil, err
	}
	path := filepath.Join(dataDir, datadir.Database)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%s has no %s; give the --data-dir that the server ran with", dataDir, datadir.Database)
	} else if err != nil {
		return nil, err
	}
	records, err := bolt.OpenToExport(path)
	if err != nil {
		return nil, fmt.Errorf("the server must be stopped, and its records readable: %w", err)
	}
	return records, nil
}

// storeMigration moves one data directory into a database.
type storeMigration struct {
	dataDir       string
	records       *bolt.Store
	db            *database.DB
	files         *blob.Store
	out, warnings io.Writer
}

// run copies the records last: until they are there, the database counts as unused.
func (m storeMigration) run(ctx context.Context) error {
	var busy error
	var commits []neededCommit
	if err := m.records.View(ctx, func(tx store.Tx) { busy, commits = checkAtRest(tx), neededCommits(tx) }); err != nil || busy != nil {
		return cmp.Or(err, busy)
	}
	if err := pgx.BeginFunc(ctx, m.db, func(tx pgx.Tx) error { return postgres.CheckEmpty(ctx, tx) }); err != nil {
		return err
	}
	// Should a server start on the database meanwhile, its states are not overwritten.
	whileUnused := database.WithFence(ctx, postgres.CheckEmpty)
	if err := m.copyFiles(whileUnused); err != nil {
		return err
	}
	if err := m.publish(whileUnused, commits); err != nil {
		return err
	}
	if err := m.copyRecords(ctx); err != nil {
		return err
	}
	_, err := fmt.Fprintf(m.out, "Saved plans are not carried over: applying one says to plan again.\n"+
		"Start the servers and workers with this database and key. Do not serve from %s again, as its states fall behind.\n", m.dataDir)
	return err
}

func (m storeMigration) copyRecords(ctx context.Context) error {
	follow, err := cluster.Follower(m.db)
	if err != nil {
		return err
	}
	counts, err := postgres.CopyFrom(ctx, m.db, m.records, follow)
	if err == nil {
		fmt.Fprintf(m.out, "Records copied, read back and compared: %s.\n", counts)
	}
	return err
}

func checkAtRest(tx store.Tx) error {
	for _, lock := range tx.HeldLocks() {
		if holder, _ := lock.Holder(); lock.Interrupted {
			return fmt.Errorf("the apply %s of %s was interrupted, and its journal is not carried over; start the server, comment recover there, stop it, and try again", lock.Apply, holder.Pull)
		}
	}
	for _, id := range tx.ActiveRuns() {
		if run, _ := tx.Run(id); run.Result == nil && !run.Started.IsZero() {
			return fmt.Errorf("the %s run %s has started and has no result; start the server, let the run end, stop it, and try again", run.Op(), id)
		}
	}
	return nil
}
