package rundir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/wipe"
)

// ErroredState is the file in a stack's directory to which the engine writes a
// state that the backend did not take.
const ErroredState = "errored.tfstate"

// WorkDirs matches every run's Work, from the data directory.
const WorkDirs = "runs/*/work"

// Work holds all that a plan leaves for its apply, and goes with Discard.
func (d Dir) Work() string { return d.file("work") }

// Checkout is the repository. Sluice's own files are beside it, where a stack
// that archives or lists its directory does not pick them up.
func (d Dir) Checkout() string { return filepath.Join(d.Work(), "repo") }

// PlanFile is the engine's saved plan.
func (d Dir) PlanFile() string { return filepath.Join(d.Work(), "plan.tfplan") }

// PlanRecord exists once the plan is complete.
func (d Dir) PlanRecord() string { return filepath.Join(d.Work(), "plan.json") }

// VarFile holds the variables that were given by name.
func (d Dir) VarFile() string { return filepath.Join(d.Work(), "vars.tfvars.json") }

// PluginCache is the run's own plugin cache.
func (d Dir) PluginCache() string { return filepath.Join(d.Work(), "plugins") }

// OtherPluginCache is the cache of another directory that the run initializes.
func (d Dir) OtherPluginCache(name string) string {
	return filepath.Join(d.Work(), "other-plugins", name)
}

// Scratch is a file that a program writes and Sluice reads at once.
func (d Dir) Scratch() string { return filepath.Join(d.Work(), "scratch.json") }

// StateForOutputs is a dependency's kept state, while its outputs are read.
func (d Dir) StateForOutputs() string { return filepath.Join(d.Work(), "dependency.tfstate") }

// StateCopies stands in for a local backend's place outside the repository.
func (d Dir) StateCopies() string { return filepath.Join(d.Work(), "state") }

// Reserve holds disk space for the end of an apply.
func (d Dir) Reserve() string { return filepath.Join(d.Work(), "reserve") }

// TreeNote links to the name of the shared tree's entry, for as long as the checkout links to that
// tree. It decides what a later run may read, as HistoryNote does, so both are out of Work.
func (d Dir) TreeNote() string { return d.file("tree") }

// HistoryNote links to the git directory from which the checkout borrows its history.
func (d Dir) HistoryNote() string { return d.file("history") }

// NoteHistory makes HistoryNote.
func (d Dir) NoteHistory(gitDir string) error {
	target, err := filepath.Abs(gitDir)
	if err != nil {
		return err
	}
	return os.Symlink(target, d.HistoryNote())
}

func (d Dir) removeWork() error {
	return errors.Join(wipe.Dir(d.Work()), os.RemoveAll(d.TreeNote()), os.RemoveAll(d.HistoryNote()))
}

func (d Dir) workLock() string  { return d.file("work.lock") }
func (d Dir) stackLink() string { return filepath.Join(d.Work(), "stack") }

// DiscardMark exists after Discard.
func (d Dir) DiscardMark() string { return d.file("discard") }

// SpentMark exists after Spend.
func (d Dir) SpentMark() string { return d.file("spent") }

// Spend uses the plan up. The error is fs.ErrExist for all but the first caller.
func (d Dir) Spend() error { return disk.Mark(d.SpentMark()) }

// Spent reports whether Spend was called.
func (d Dir) Spent() bool { return disk.Exists(d.SpentMark()) }

// GuardErroredState tells Discard in which directory an apply is about to run.
func (d Dir) GuardErroredState(stackDir string) error {
	target, err := filepath.Rel(d.Work(), stackDir)
	if err != nil {
		return err
	}
	if err := os.Symlink(target, d.stackLink()); err != nil {
		return err
	}
	return disk.Sync(d.Work())
}

// UseWork keeps Discard away from the working directory until done is called,
// which then carries out any Discard that came meanwhile.
func (d Dir) UseWork(ctx context.Context) (done func() error, err error) {
	lock, err := disk.AwaitLock(ctx, d.workLock())
	if err != nil {
		return nil, err
	}
	return func() error {
		lock.Release()
		if disk.Exists(d.DiscardMark()) {
			return d.Discard()
		}
		return nil
	}, nil
}

// Discard removes the working directory, now or when its user is done.
func (d Dir) Discard() error {
	// The mark comes before the lock, so that a user that is just leaving sees it.
	// On a full disk it can fail, and the removal matters all the more.
	markErr := os.WriteFile(d.DiscardMark(), nil, 0o600)
	lock, err := disk.TryLock(d.workLock())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, disk.ErrLocked):
		return markErr
	case err != nil:
		return err
	}
	defer lock.Release()
	// A recovery takes the plan's record and the initialized directory.
	if d.AwaitsRecovery() {
		return os.RemoveAll(d.Reserve())
	}
	// The record goes first, so that a half-removed plan is not taken for a whole one.
	if err := errors.Join(os.RemoveAll(d.PlanRecord()), os.RemoveAll(d.PlanFile())); err != nil {
		return err
	}
	return d.removeWork()
}
