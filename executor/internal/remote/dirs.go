package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/wipe"
)

// leaseNote names the run, in each directory that it uses.
type leaseNote struct {
	ID string     `json:"id"`
	Op runspec.Op `json:"op"`
	// Dirs are the IDs of those directories, its own last.
	Dirs []string `json:"dirs"`
	// Lease is how long its supervisor can outlive its worker.
	Lease time.Duration `json:"lease"`
}

func leaseNoteOf(spec runspec.Spec, lease time.Duration) leaseNote {
	t := leaseNote{ID: spec.ID, Op: spec.Op, Lease: lease}
	if spec.Op.UsesPlan() && job.Validate(spec) == nil {
		t.Dirs = append(t.Dirs, spec.PlanID)
		if spec.Op == runspec.Recover {
			t.Dirs = append(t.Dirs, spec.ApplyID)
		}
	}
	t.Dirs = append(t.Dirs, spec.ID)
	return t
}

// dirOf is for an ID that is known to be valid.
func (w *Worker) dirOf(id string) rundir.Dir {
	dir, _ := rundir.Of(w.dataDir, id)
	return dir
}

// occupy takes all of the directories, or returns what to wait for.
func (w *Worker) occupy(ids ...string) (leave func(), busy <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		if left, taken := w.occupied[id]; taken {
			return nil, left
		}
	}
	left := make(chan struct{})
	for _, id := range ids {
		w.occupied[id] = left
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, id := range ids {
			delete(w.occupied, id)
		}
		close(left)
	}, nil
}

// acquireDirs gives a run its directories, empty and to itself until leave is called.
func (w *Worker) acquireDirs(ctx context.Context, t leaseNote) (leave func(), err error) {
	for leave == nil {
		var busy <-chan struct{}
		if leave, busy = w.occupy(t.Dirs...); busy != nil {
			select {
			case <-busy:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}
	for _, id := range slices.Backward(t.Dirs) {
		if err := w.resetDir(ctx, w.dirOf(id), t); err != nil {
			leave()
			return nil, fmt.Errorf("preparing the run's directory: %w", err)
		}
	}
	return leave, nil
}

func (w *Worker) resetDir(ctx context.Context, dir rundir.Dir, t leaseNote) error {
	cancelled := dir.ID() == t.ID && dir.CancelRequested()
	if err := w.clearStale(ctx, dir); err != nil {
		return err
	}
	if dir.Used() {
		return fmt.Errorf("%s is a server's; give the worker a data directory of its own", dir.Path())
	}
	err := errors.Join(disk.MakeDir(dir.Path()), disk.WriteJSON(dir.LeaseNote(), t))
	if cancelled {
		return errors.Join(err, dir.RequestCancel())
	}
	return err
}

// clearStale clears up after the run that has left dir behind, if any. The caller occupies dir.
func (w *Worker) clearStale(ctx context.Context, dir rundir.Dir) error {
	if !disk.Exists(dir.LeaseNote()) {
		return nil
	}
	w.clearing.Lock()
	defer w.clearing.Unlock()
	t, err := disk.ReadJSON[leaseNote](dir.LeaseNote())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || !slices.Contains(t.Dirs, t.ID) || slices.ContainsFunc(t.Dirs, func(id string) bool { return !rundir.ValidID(id) }):
		return errors.Join(fmt.Errorf("cannot tell whose %s is", dir.Path()), err)
	}
	// It may have died before it had taken all of them, or while it removed them.
	t.Dirs = slices.DeleteFunc(t.Dirs, func(id string) bool {
		noted, _ := disk.ReadJSON[leaseNote](w.dirOf(id).LeaseNote())
		return noted.ID != t.ID
	})
	if own := w.dirOf(t.ID); slices.Contains(t.Dirs, t.ID) {
		// A supervisor whose worker has died stops in order, unless it is frozen.
		patient, cancel := context.WithTimeout(ctx, t.Lease)
		defer cancel()
		if own.AwaitEnd(patient) != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		process.EndStrays(own.Mark(), job.NotedSupervisor(own))
		job.ClearUp(w.logger, own)
	}
	return w.removeDirs(t, false)
}

func (w *Worker) removeDirs(t leaseNote, stored bool) error {
	if !stored && t.Op.ChangesState() && disk.Exists(w.dirOf(t.ID).SupervisorOutput()) {
		if err := w.setAside(t); err != nil {
			return fmt.Errorf("setting aside what the run %s could not store: %w", t.ID, err)
		}
	}
	for _, id := range t.Dirs {
		if err := w.dirOf(id).Remove(); err != nil {
			return err
		}
	}
	return nil
}

// cancelLife is how long a Cancel that came before its run is kept for it.
const cancelLife = 24 * time.Hour

// setAside sets aside what may be the only copy of a state.
func (w *Worker) setAside(t leaseNote) error {
	own, aside := w.dirOf(t.ID), filepath.Join(w.dataDir, job.StrandedDir, t.ID)
	moves := map[string]string{
		job.StrandedJournal: own.Journal(), "states": filepath.Join(own.Kept(), "states"), job.BackupsDir: filepath.Join(own.Kept(), job.BackupsDir),
	}
	if t.Op == runspec.Apply {
		plan := w.dirOf(t.Dirs[0])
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
	w.logger.Warn("a run's files did not reach the database, and are set aside", "run", t.ID, "dir", aside)
	return disk.Sync(aside)
}

// UploadLeftovers clears up after the runs that ended without storing their files, and uploads what they set aside.
func (w *Worker) UploadLeftovers(ctx context.Context, blobs BlobStore) error {
	return errors.Join(
		w.eachFree(rundir.Root(w.dataDir), func(id string) error { return w.clearLeftover(ctx, w.dirOf(id)) }),
		w.eachFree(filepath.Join(w.dataDir, job.StrandedDir), func(id string) error { return w.storeStranded(ctx, blobs, id) }),
	)
}

// eachFree occupies, one by one, the runs that have an entry in dir and are not in progress.
func (w *Worker) eachFree(dir string, visit func(id string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if !rundir.ValidID(entry.Name()) {
			continue
		}
		if leave, busy := w.occupy(entry.Name()); busy == nil {
			err = errors.Join(err, visit(entry.Name()))
			leave()
		}
	}
	return err
}

// clearLeftover leaves the runs of a server that once had this data directory.
func (w *Worker) clearLeftover(ctx context.Context, dir rundir.Dir) error {
	if err := w.clearStale(ctx, dir); err != nil || dir.Used() {
		return err
	}
	if info, _ := os.Stat(dir.Path()); info != nil && dir.CancelRequested() && time.Since(info.ModTime()) < cancelLife {
		return nil
	}
	return wipe.Dir(dir.Path())
}

func (w *Worker) storeStranded(ctx context.Context, blobs BlobStore, id string) error {
	// Its files may still be on their way here.
	w.clearing.Lock()
	defer w.clearing.Unlock()
	aside := filepath.Join(w.dataDir, job.StrandedDir, id)
	names, err := filesUnder(aside, ".")
	// The journal goes last, since a recovery takes it as the sign that all has arrived.
	if i := slices.Index(names, job.StrandedJournal); i >= 0 {
		names = append(slices.Delete(names, i, i+1), job.StrandedJournal)
	}
	for _, name := range names {
		if err == nil && path.Ext(name) != ".lock" {
			err = uploadFile(ctx, blobs, path.Join(job.StrandedBackups(id), name), filepath.Join(aside, name))
		}
	}
	if err != nil {
		return fmt.Errorf("storing the files of %s: %w", aside, err)
	}
	w.logger.Warn("the files that a run could not store are in the database", "run", id, "name", job.StrandedBackups(id))
	return wipe.Dir(aside)
}
