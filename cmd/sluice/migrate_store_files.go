package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// workspaceMark is the empty file by which the executor knows of a workspace that has no state yet.
const workspaceMark = "workspace"

func (m storeMigration) copyFiles(ctx context.Context) error {
	dataDir := os.DirFS(m.dataDir)
	states, statesErr := keptFiles(dataDir, "states")
	backups, backupsErr := keptFiles(dataDir, "backups")
	logs, logsErr := runFiles(dataDir)
	places, placesErr := fs.Glob(dataDir, "states/*/*/*")
	if err := errors.Join(statesErr, backupsErr, logsErr, placesErr); err != nil {
		return fmt.Errorf("reading %s: %w", m.dataDir, err)
	}
	// The server may have run, and a state have been removed, since an earlier attempt.
	stored, err := m.files.List(ctx, "states")
	if err != nil {
		return err
	}
	for _, name := range stored {
		if marks := path.Base(name) == workspaceMark && slices.Contains(places, path.Dir(name)); !marks && !slices.Contains(states, name) {
			return fmt.Errorf("the database has %s and the data directory does not; remove it with \"sluice files remove\", or use an empty database", name)
		}
	}
	for _, group := range []struct {
		kind  string
		names []string
	}{{"kept states", states}, {"backups", backups}, {"runs", logs}} {
		var total uint64
		for _, name := range group.names {
			size, err := m.copyFile(ctx, name)
			if err != nil {
				return err
			}
			total += size
		}
		fmt.Fprintf(m.out, "Files of %s: %d copied, read back and compared (%s).\n", group.kind, len(group.names), humanize.Bytes(total))
	}
	return m.markWorkspaces(ctx, places, states)
}

func (m storeMigration) markWorkspaces(ctx context.Context, places, states []string) error {
	for _, place := range places {
		info, err := os.Stat(filepath.Join(m.dataDir, place))
		if err == nil && info.IsDir() && !slices.Contains(states, path.Join(place, "terraform.tfstate")) {
			err = m.files.Put(ctx, path.Join(place, workspaceMark), strings.NewReader(""))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keptFiles leaves out locks, and the hidden files that writes go through.
func keptFiles(dataDir fs.FS, dir string) (names []string, err error) {
	err = fs.WalkDir(dataDir, dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist) && entry == nil:
		case err != nil || entry.IsDir():
			return err
		case !entry.Type().IsRegular():
			return fmt.Errorf("%s is a link or a special file; put what it stands for in its place, and try again", name)
		case path.Ext(name) == ".tfstate", entry.Name() != "sluice.lock" && !strings.HasPrefix(entry.Name(), "."):
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// runFiles are what the pages show of each run.
func runFiles(dataDir fs.FS) (names []string, err error) {
	runs, err := fs.ReadDir(dataDir, "runs")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, run := range slices.DeleteFunc(runs, func(entry fs.DirEntry) bool { return !entry.IsDir() }) {
		for _, file := range []string{"log", "changes", "progress"} {
			name := path.Join("runs", run.Name(), file)
			if _, err := fs.Stat(dataDir, name); err == nil {
				names = append(names, name)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return names, err
}

func (m storeMigration) copyFile(ctx context.Context, name string) (size uint64, err error) {
	original, err := os.Open(filepath.Join(m.dataDir, name))
	if err != nil {
		return 0, err
	}
	defer original.Close()
	want, err := checksum(original)
	if err != nil {
		return 0, err
	}
	if err := m.files.Put(ctx, name, original); err != nil {
		return 0, err
	}
	copied, err := m.files.Open(ctx, name)
	if err != nil {
		return 0, err
	}
	got, err := checksum(copied)
	if err == nil && got != want {
		err = fmt.Errorf("the copy of %s differs from it; make sure that nothing writes to the data directory, and try again", name)
	}
	return uint64(copied.Size()), err //nolint:gosec // No size is negative.
}

func checksum(content io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, content)
	return string(hash.Sum(nil)), err
}
