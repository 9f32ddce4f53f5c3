package executor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
)

// tenant is a leased run, as noted in each directory that it uses.
type tenant struct {
	ID string     `json:"id"`
	Op runspec.Op `json:"op"`
	// Dirs are the IDs of those directories, its own last.
	Dirs []string `json:"dirs"`
	// Lease is how long its supervisor can outlive its worker.
	Lease time.Duration `json:"lease"`
}

func tenantOf(spec runspec.Spec, lease time.Duration) tenant {
	t := tenant{ID: spec.ID, Op: spec.Op, Lease: lease}
	if spec.Op.UsesPlan() && validateSpec(spec) == nil {
		t.Dirs = append(t.Dirs, spec.PlanID)
		if spec.Op == runspec.Recover {
			t.Dirs = append(t.Dirs, spec.ApplyID)
		}
	}
	t.Dirs = append(t.Dirs, spec.ID)
	return t
}

// dirOf is for an ID that is known to be valid.
func (e *Executor) dirOf(id string) rundir.Dir {
	dir, _ := rundir.Of(e.config.DataDir, id)
	return dir
}

// occupy takes all of the directories, or gives what to wait for.
func (e *Executor) occupy(ids ...string) (leave func(), busy <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range ids {
		if left, taken := e.occupied[id]; taken {
			return nil, left
		}
	}
	left := make(chan struct{})
	for _, id := range ids {
		e.occupied[id] = left
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, id := range ids {
			delete(e.occupied, id)
		}
		close(left)
	}, nil
}

// moveIn gives a run its directories, empty and to itself until leave is called.
func (e *Executor) moveIn(ctx context.Context, t tenant) (leave func(), err error) {
	for leave == nil {
		var busy <-chan struct{}
		if leave, busy = e.occupy(t.Dirs...); busy != nil {
			select {
			case <-busy:
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
	}
	for _, id := range slices.Backward(t.Dirs) {
		if err := e.moveInto(ctx, e.dirOf(id), t); err != nil {
			leave()
			return nil, fmt.Errorf("preparing the run's directory: %w", err)
		}
	}
	return leave, nil
}

func (e *Executor) moveInto(ctx context.Context, dir rundir.Dir, t tenant) error {
	cancelled := dir.ID() == t.ID && dir.CancelRequested()
	if err := e.turnOut(ctx, dir); err != nil {
		return err
	}
	if dir.Used() {
		return fmt.Errorf("%s is a server's; give the worker a data directory of its own", dir.Path())
	}
	err := errors.Join(disk.MakeDir(dir.Path()), disk.WriteJSON(dir.Tenant(), t))
	if cancelled {
		return errors.Join(err, dir.RequestCancel())
	}
	return err
}

// turnOut clears up after the run that has left dir behind, if any. The caller occupies dir.
func (e *Executor) turnOut(ctx context.Context, dir rundir.Dir) error {
	if !disk.Exists(dir.Tenant()) {
		return nil
	}
	e.turningOut.Lock()
	defer e.turningOut.Unlock()
	t, err := disk.ReadJSON[tenant](dir.Tenant())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || !slices.Contains(t.Dirs, t.ID) || slices.ContainsFunc(t.Dirs, func(id string) bool { return !rundir.ValidID(id) }):
		return errors.Join(fmt.Errorf("cannot tell whose %s is", dir.Path()), err)
	}
	// It may have died before it had moved into all of them, or while it moved out.
	t.Dirs = slices.DeleteFunc(t.Dirs, func(id string) bool {
		noted, _ := disk.ReadJSON[tenant](e.dirOf(id).Tenant())
		return noted.ID != t.ID
	})
	if own := e.dirOf(t.ID); slices.Contains(t.Dirs, t.ID) {
		// A supervisor whose worker has died stops in order, unless it is frozen.
		patient, cancel := context.WithTimeout(ctx, t.Lease)
		defer cancel()
		if own.AwaitEnd(patient) != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		process.EndStrays(own.Mark(), notedSupervisor(own))
		e.clearUpAfter(own)
	}
	return e.vacate(t, false)
}

// moveOut follows a run's end. stored says that the blob store has all of it.
func (e *Executor) moveOut(t tenant, stored bool) {
	if err := e.vacate(t, stored); err != nil {
		e.config.Logger.Error("cannot clear a run's directories", "run", t.ID, "error", err)
	}
}

func (e *Executor) vacate(t tenant, stored bool) error {
	if !stored && t.Op.ChangesState() && disk.Exists(e.dirOf(t.ID).SupervisorOutput()) {
		if err := e.strand(t); err != nil {
			return fmt.Errorf("setting aside what the run %s could not store: %w", t.ID, err)
		}
	}
	for _, id := range t.Dirs {
		if err := e.dirOf(id).Vacate(); err != nil {
			return err
		}
	}
	return nil
}
