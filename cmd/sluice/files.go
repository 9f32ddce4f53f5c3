package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/blob"
	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/textfile"
)

// filesAction is the work of one subcommand of "sluice files".
type filesAction func(ctx context.Context, files *blob.Store, out io.Writer, args []string) error

func newFilesCommand() *cobra.Command {
	var shared databaseFlags
	command := &cobra.Command{
		Use:   "files",
		Short: "Read and replace the kept states and backups in a shared database",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	shared.bind(command.PersistentFlags())
	add := func(use, short string, args cobra.PositionalArgs, action filesAction) {
		command.AddCommand(&cobra.Command{Use: use, Short: short, Args: args, RunE: func(command *cobra.Command, args []string) error {
			db, err := shared.open(command.Context())
			if err != nil {
				return err
			}
			defer db.Close()
			return action(command.Context(), blob.New(db), command.OutOrStdout(), args)
		}})
	}
	add("list [DIR]", "List the files under a directory, such as states", cobra.MaximumNArgs(1), listFiles)
	add("get NAME", "Print a file, with any secrets in it", cobra.ExactArgs(1), getFile)
	add("put NAME FILE", "Store a state or a backup, and save the one that it replaces", cobra.ExactArgs(2), putFile)
	add("remove NAME", "Remove one state or backup, and save a copy of it", cobra.ExactArgs(1), removeFile)
	return command
}

func listFiles(ctx context.Context, files *blob.Store, out io.Writer, args []string) error {
	entries, err := files.Entries(ctx, strings.Join(args, ""))
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tBYTES\tWRITTEN")
	for _, entry := range entries {
		fmt.Fprintf(table, "%s\t%d\t%s\n", entry.Name, entry.Size, entry.Written.UTC().Format(time.RFC3339))
	}
	return table.Flush()
}

func getFile(ctx context.Context, files *blob.Store, out io.Writer, args []string) error {
	file, err := files.Open(ctx, args[0])
	if errors.Is(err, fs.ErrNotExist) {
		return noSuchFile(args[0])
	} else if err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return err
}

func noSuchFile(name string) error {
	return fmt.Errorf("the database has no file %q; \"sluice files list\" shows the names", name)
}

// savedCopies begins the names of what put and remove have saved.
const savedCopies = "backups/replaced-"

var keptStateName = regexp.MustCompile(`^states(/[^/]+){3}/terraform\.tfstate(\.previous)?$`)

func putFile(ctx context.Context, files *blob.Store, out io.Writer, args []string) error {
	name := args[0]
	if err := checkChangeable(name); err != nil {
		return err
	}
	content, err := contentFor(name, args[1])
	if err != nil {
		return err
	}
	_, saved, err := swapFile(ctx, files, name, bytes.NewReader(content))
	if err == nil {
		_, err = fmt.Fprintf(out, "Wrote %s.\n%s", name, saved)
	}
	return err
}

func contentFor(name, path string) ([]byte, error) {
	if !strings.HasPrefix(name, "states/") {
		return os.ReadFile(path)
	}
	if !keptStateName.MatchString(name) {
		return nil, fmt.Errorf("no run would read %s; a state's name is like states/REPOSITORY/DIRECTORY/WORKSPACE/terraform.tfstate, with %%2F for the slashes in a part", name)
	}
	content, err := textfile.Read(path)
	var object map[string]json.RawMessage
	if err == nil && (json.Unmarshal(content, &object) != nil || object == nil) {
		err = fmt.Errorf("%s is not a JSON object, so nothing was changed; give a whole state, as \"terraform state pull\" prints it", path)
	}
	return content, err
}

func removeFile(ctx context.Context, files *blob.Store, out io.Writer, args []string) error {
	name := args[0]
	if err := checkChangeable(name); err != nil {
		return err
	}
	if strings.HasPrefix(name, savedCopies) {
		return removeSavedCopy(ctx, files, out, name)
	}
	former, saved, err := swapFile(ctx, files, name, nil)
	if err != nil {
		return err
	} else if former == blob.Absent {
		return noSuchFile(name)
	}
	_, err = fmt.Fprintf(out, "Removed %s.\n%s", name, saved)
	return err
}

// removeSavedCopy saves no further copy, or no secret could ever be deleted.
func removeSavedCopy(ctx context.Context, files *blob.Store, out io.Writer, name string) error {
	if below, err := files.List(ctx, name); err != nil {
		return err
	} else if len(below) > 0 {
		return fmt.Errorf("%s is a directory; name one file, such as %s", name, below[0])
	}
	if _, err := files.Open(ctx, name); errors.Is(err, fs.ErrNotExist) {
		return noSuchFile(name)
	}
	if err := files.Remove(ctx, name); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "Removed %s for good.\n", name)
	return err
}

func checkChangeable(name string) error {
	if !fs.ValidPath(name) || !strings.HasPrefix(name, "states/") && !strings.HasPrefix(name, "backups/") {
		return fmt.Errorf("%q is not a file below states/ or backups/, and only those can be changed", name)
	}
	return nil
}

// swapFile also returns a line that tells where the former file is, if there was one.
func swapFile(ctx context.Context, files *blob.Store, name string, content io.ReadSeeker) (blob.Former, string, error) {
	if strings.HasPrefix(name, "states/") {
		ctx = database.WithFence(ctx, noRunWrites)
	}
	backup := fmt.Sprintf("%s%s-%.6s/%s", savedCopies, time.Now().UTC().Format("20060102T150405Z"), rand.Text(), name)
	former, err := files.Swap(ctx, name, content, backup)
	return former, map[blob.Former]string{
		blob.Saved:      "What it held is in " + backup + ".\n",
		blob.Unreadable: "What it held was damaged, and is set aside as " + backup + ".\n",
	}[former], err
}

// noRunWrites also keeps any run from getting a lease until the transaction ends.
func noRunWrites(ctx context.Context, tx pgx.Tx) error {
	// Heartbeats queue behind this lock, so it must not wait long.
	if _, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '2s'; LOCK TABLE leases IN SHARE MODE`); err != nil {
		return fmt.Errorf("cannot hold back the runs, so nothing was changed; try again: %w", err)
	}
	var run string
	err := tx.QueryRow(ctx, `SELECT run FROM leases WHERE writes IS NOT NULL AND result IS NULL LIMIT 1`).Scan(&run)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("run %s may be writing a state, so nothing was changed; run \"sluice freeze\", wait for it to end, and try again", run)
}
