package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/repo/atlantis"
	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
)

const serverConfigName = "sluice-server.yaml"

func newMigrateCommand() *cobra.Command {
	var install atlantis.Install
	var write bool
	cmd := &cobra.Command{
		Use:   "migrate [DIR]",
		Short: "Translate Atlantis's config, and list what will differ",
		Long: `Translate the Atlantis config of the repository in DIR, and that of its server,
into ` + config.Filename + ` and ` + serverConfigName + `, and list what will differ.

Atlantis's variables are read from the environment. Secrets are left out on a best
effort, so read the result before you share it. No file is replaced. The command
fails if a restriction cannot be carried over.`,
		Example: "  sluice migrate\n  sluice migrate --repos-yaml repos.yaml --write",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			install.Dir, install.Environ = append(args, ".")[0], os.Environ()
			if install.Files, err = pathsIn(cmd.Context(), install.Dir); err != nil {
				return err
			}
			migration, err := atlantis.Migrate(install)
			if err != nil {
				return err
			}
			if err := checkServerConfig(migration.Server); err != nil {
				return fmt.Errorf("a setting of Atlantis's has no valid translation: %w", err)
			}
			return reportMigration(cmd.OutOrStdout(), migration, install.Dir, write)
		},
	}
	cmd.Flags().StringVar(&install.ReposYAML, "repos-yaml", "", "Atlantis's server-side repository config, a `FILE` of YAML or JSON")
	cmd.Flags().StringVar(&install.FlagFile, "atlantis-config", "", "the YAML `FILE` with Atlantis's flags")
	cmd.Flags().BoolVar(&write, "write", false, "write the files into DIR, instead of printing them")
	return cmd
}

// pathsIn lists the files that a commit of dir would have.
func pathsIn(ctx context.Context, dir string) ([]string, error) {
	checkout, scope, err := findCheckout(ctx, dir)
	var snapshot *git.Snapshot
	if err == nil && scope == "." {
		snapshot, err = checkout.Snapshot(ctx)
	} else if err == nil || errors.Is(err, git.ErrNoCheckout) {
		snapshot, err = git.SnapshotDir(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	files, err := snapshot.Repo.Files(ctx, snapshot.Tree)
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	slices.Sort(paths)
	return paths, err
}

func checkServerConfig(raw []byte) error {
	err := config.DecodeStrict(serverConfigName, raw, &serveOptions{})
	if mistake, ok := errors.AsType[*config.Error](err); ok {
		// Its line is in a file that the user has not seen.
		return errors.New(mistake.Message)
	}
	return err
}

type migratedFile struct {
	path string
	text []byte
}

func reportMigration(w io.Writer, m *atlantis.Migration, dir string, write bool) error {
	files := []migratedFile{{filepath.Join(dir, config.Filename), m.Repo}, {filepath.Join(dir, serverConfigName), m.Server}}
	files = slices.DeleteFunc(files, func(file migratedFile) bool { return len(file.text) == 0 })
	if !write {
		for _, file := range files {
			fmt.Fprintf(w, "# %s\n%s\n", file.path, file.text)
		}
	}
	marks := map[atlantis.Weight]string{atlantis.Refused: "BLOCKS ", atlantis.Loosens: "LOOSENS", atlantis.Dropped: "differs", atlantis.Note: "note   "}
	for _, finding := range m.Findings {
		fmt.Fprintln(w, marks[finding.Weight], oneLine(finding.Text))
	}
	if slices.ContainsFunc(m.Findings, func(f atlantis.Finding) bool { return f.Weight == atlantis.Refused }) {
		return errors.New("what is marked BLOCKS cannot be carried over, so nothing is written; settle each, take it out of Atlantis's config, and run again")
	}
	if !write {
		return nil
	}
	return writeNewFiles(w, files)
}

func writeNewFiles(w io.Writer, files []migratedFile) error {
	for _, file := range files {
		if _, err := os.Lstat(file.path); err == nil {
			return fmt.Errorf("%s exists, so nothing is written; move it away, or compare it with the output of a run without --write", file.path)
		}
	}
	for _, file := range files {
		out, err := os.OpenFile(file.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = out.Write(file.text)
		if err = errors.Join(err, out.Close()); err != nil {
			return err
		}
		fmt.Fprintln(w, "wrote  ", file.path)
	}
	return nil
}
