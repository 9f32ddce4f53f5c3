package rundir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/wipe"
)

// Named gives a directory whose paths are names in a blob store.
func Named(id string) (Dir, error) { return Of("", id) }

// ID is the run's.
func (d Dir) ID() string { return filepath.Base(d.path) }

// Named gives the same run's directory in a blob store.
func (d Dir) Named() Dir { return Dir{filepath.Join(Root(""), d.ID())} }

// Guard is, in a plan's directory in a blob store, there for as long as that apply runs or awaits recovery.
func (d Dir) Guard(applyID string) string { return d.file(journalLinkPrefix + applyID) }

// Guarded gives the apply whose Guard a name is.
func (d Dir) Guarded(name string) (applyID string, ok bool) {
	return strings.CutPrefix(name, d.Guard(""))
}

// SavedErroredState is the place of ErroredState in a blob store, and for a recovery on another machine.
func (d Dir) SavedErroredState() string { return d.file(ErroredState) }

// Kept stands in for the data directory as the place of a leased run's kept states and backups.
func (d Dir) Kept() string { return d.file("kept") }

// Tenant says which leased run uses the directory.
func (d Dir) Tenant() string { return d.file("tenant.json") }

// Stopped is left by a leased run's supervisor that was stopped from outside, and leaves no result.
func (d Dir) Stopped() string { return d.file("stopped") }

// Used reports whether a run has been prepared in the directory, or has ended there.
func (d Dir) Used() bool { return disk.Exists(d.Request()) || disk.Exists(d.Result()) }

// Beside gives the directory of another run, whose ID is known to be valid.
func (d Dir) Beside(id string) Dir { return Dir{filepath.Join(filepath.Dir(d.path), id)} }

// Vacate removes the directory. Tenant goes last, so that what a crash leaves is still known to be a leftover.
func (d Dir) Vacate() error {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		switch path := d.file(entry.Name()); {
		case path == d.Tenant():
		case entry.IsDir():
			err = errors.Join(err, wipe.Dir(path))
		default:
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	if err != nil {
		return err
	}
	return wipe.Dir(d.path)
}
