package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/backup"
	"github.com/sluice/sluice/internal/datadir"
)

func newBackupCommand() *cobra.Command {
	var server remote
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running server's database and kept states to a tar.gz",
		Long: "Copy a running server's database and kept states to a tar.gz, which holds the states' secrets.\n\n" +
			"To restore it, unpack it into an empty data directory, start the server, and run \"sluice unfreeze\".",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			client, err := server.client()
			if err != nil {
				return err
			}
			manifest, err := saveBackup(args[0], func() (io.ReadCloser, error) {
				return client.Open(command.Context(), http.MethodGet, "/backup", nil, nil)
			})
			if err != nil {
				return err
			}
			lines := append([]string{fmt.Sprintf("Wrote %s, with the database and %d files of states.", args[0], manifest.States())}, manifest.Notes...)
			_, err = fmt.Fprintln(command.OutOrStdout(), strings.Join(lines, "\nNote: "))
			return err
		},
	}
	server.bind(command.Flags())
	return command
}

// saveBackup replaces the file at path only by a whole backup.
func saveBackup(path string, fetch func() (io.ReadCloser, error)) (backup.Manifest, error) {
	var none backup.Manifest
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return none, fmt.Errorf("%s is no regular file; name one, such as sluice.tar.gz", path)
	}
	aside, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return none, fmt.Errorf("cannot write beside %s: %w", path, err)
	}
	defer os.Remove(aside.Name())
	defer aside.Close()
	body, err := fetch()
	if err != nil {
		return none, err
	}
	defer body.Close()
	manifest, err := backup.Check(io.TeeReader(body, aside))
	if errors.Is(err, datadir.ErrNewer) {
		return none, fmt.Errorf("the server's backup cannot be checked, so %s was not written: %w", path, err)
	}
	if err != nil {
		return none, fmt.Errorf("the backup is not whole, so %s was not written; see the server's log and try again: %w", path, err)
	}
	if err := errors.Join(aside.Sync(), aside.Close()); err != nil {
		return none, err
	}
	if err := os.Rename(aside.Name(), path); err != nil {
		return none, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	return manifest, errors.Join(dir.Sync(), dir.Close())
}
