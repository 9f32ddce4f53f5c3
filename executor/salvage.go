package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/wipe"
)

const (
	strandedDir     = "stranded"
	strandedJournal = "journal"
	// cancelLife is how long a Cancel that came before its run is kept for it.
	cancelLife = 24 * time.Hour
)

func strandedBackups(id string) string { return path.Join(backupsDir, id, strandedDir) }

// strand sets aside what may be the only copy of a state.
func (e *Executor) strand(t tenant) error {
	own, aside := e.dirOf(t.ID), filepath.Join(e.config.DataDir, strandedDir, t.ID)
	moves := map[string]string{
		strandedJournal: own.Journal(), "states": filepath.Join(own.Kept(), "states"), backupsDir: filepath.Join(own.Kept(), backupsDir),
	}
	if t.Op == runspec.Apply {
		plan := e.dirOf(t.Dirs[0])
		moves[rundir.ErroredState] = plan.ErroredState()
		if err := rescueScripted(plan, own); err != nil {
			return err
		}
	}
	if err := disk.MakeDir(aside); err != nil {
		return err
	}
	for name, from := range moves {
		// Only a recovery is made again, and it starts from the same files.
		if to := filepath.Join(aside, name); disk.Exists(from) {
			if err := errors.Join(wipe.Dir(to), os.Rename(from, to)); err != nil {
				return err
			}
		}
	}
	e.config.Logger.Warn("a run's files did not reach the database, and are set aside", "run", t.ID, "dir", aside)
	return disk.Sync(aside)
}

// UploadLeftovers clears up after leased runs that ended without storing their files, and
// stores what may be the only copy of a state under backups/<run>/stranded. It waits
// for supervisors whose worker has died, and leaves runs in progress alone.
func (e *Executor) UploadLeftovers(ctx context.Context, blobs BlobStore) error {
	return errors.Join(
		e.eachFree(rundir.Root(e.config.DataDir), func(id string) error { return e.clearLeftover(ctx, e.dirOf(id)) }),
		e.eachFree(filepath.Join(e.config.DataDir, strandedDir), func(id string) error { return e.storeStranded(ctx, blobs, id) }),
	)
}

// eachFree occupies, one by one, the runs that have an entry in dir and are not in progress.
func (e *Executor) eachFree(dir string, visit func(id string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !rundir.ValidID(entry.Name()) {
			continue
		}
		if leave, busy := e.occupy(entry.Name()); busy == nil {
			err = errors.Join(err, visit(entry.Name()))
			leave()
		}
	}
	return err
}

// clearLeftover leaves the runs of a server that once had this data directory.
func (e *Executor) clearLeftover(ctx context.Context, dir rundir.Dir) error {
	if err := e.turnOut(ctx, dir); err != nil || dir.Used() {
		return err
	}
	if info, _ := os.Stat(dir.Path()); info != nil && dir.CancelRequested() && time.Since(info.ModTime()) < cancelLife {
		return nil
	}
	return wipe.Dir(dir.Path())
}

func (e *Executor) storeStranded(ctx context.Context, blobs BlobStore, id string) error {
	// Its files may still be on their way here.
	e.turningOut.Lock()
	defer e.turningOut.Unlock()
	aside := filepath.Join(e.config.DataDir, strandedDir, id)
	names, err := filesUnder(aside, ".")
	// The journal goes last, since a recovery takes it as the sign that all has arrived.
	if i := slices.Index(names, strandedJournal); i >= 0 {
		names = append(slices.Delete(names, i, i+1), strandedJournal)
	}
	for _, name := range names {
		if err == nil && path.Ext(name) != ".lock" {
			err = upload(ctx, blobs, path.Join(strandedBackups(id), name), filepath.Join(aside, name))
		}
	}
	if err != nil {
		return fmt.Errorf("storing the files of %s: %w", aside, err)
	}
	e.config.Logger.Warn("the files that a run could not store are in the database", "run", id, "name", strandedBackups(id))
	return wipe.Dir(aside)
}
