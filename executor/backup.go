package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/localstate"
)

// keptTimeout outlasts a plan's reading of a state. An apply can take hours.
const keptTimeout = time.Second

// CopyKept hands put each file of the kept states and of the recoveries'
// backups, named from the data directory, and holds no lock while put runs. The
// notes tell of states that were not at rest.
func (e *Executor) CopyKept(ctx context.Context, put func(name string, content []byte) error) (notes []string, err error) {
	states, err := localstate.All(e.config.DataDir)
	if err != nil {
		return nil, fmt.Errorf("listing the kept states: %w", err)
	}
	for _, kept := range states {
		name, previous := kept.Names()
		snapshot, err := kept.Snapshot(ctx, keptTimeout)
		if err == nil && snapshot.State != nil {
			err = put(name, snapshot.State)
		}
		if err == nil && snapshot.Previous != nil {
			err = put(previous, snapshot.Previous)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("copying %s: %w", name, err)
		case snapshot.InUse:
			notes = append(notes, name+" was in use, so the backup has an earlier whole version, if there was one, which may lack that run's changes")
		case snapshot.Damaged:
			notes = append(notes, name+" is damaged on the server, and so in the backup; look for "+filepath.Base(previous)+" beside it")
		}
	}
	return notes, e.copyBackups(put)
}

// copyBackups needs no lock, as each is renamed into place from a hidden file.
func (e *Executor) copyBackups(put func(name string, content []byte) error) error {
	dataDir := os.DirFS(e.config.DataDir)
	return fs.WalkDir(dataDir, "backups", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") {
			var content []byte
			if content, err = fs.ReadFile(dataDir, name); err == nil {
				return put(name, content)
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // They are the operator's to delete.
			return nil
		}
		return err
	})
}
