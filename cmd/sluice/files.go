package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/blob"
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
