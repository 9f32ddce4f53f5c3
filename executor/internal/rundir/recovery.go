package rundir

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/internal/wipe"
)

const journalLinkPrefix = "journal-of-"

// Mark stands for the run in the environment of its processes.
func (d Dir) Mark() string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(d.path))) }

// Recovery is, in an apply's directory, how far its recovery has got.
func (d Dir) Recovery() string { return d.file("recovery.json") }

// RecoveryLock is held by the run that recovers this apply.
func (d Dir) RecoveryLock() string { return d.file("recovery.lock") }

// ErroredState is, in a plan's directory, the file that its apply may have left.
func (d Dir) ErroredState() string { return filepath.Join(d.stackLink(), ErroredState) }

// ScriptedApply marks a plan whose apply, by a workflow's own commands, is not known to have ended in order.
func (d Dir) ScriptedApply() string { return d.file("scripted-apply") }

// GuardJournal keeps a plan's working directory for as long as the apply has a journal.
func (d Dir) GuardJournal(apply Dir) error {
	id := filepath.Base(apply.path)
	err := os.Symlink(filepath.Join("..", id, filepath.Base(apply.Journal())), d.file(journalLinkPrefix+id))
	switch {
	case errors.Is(err, fs.ErrNotExist): // The apply will say that its plan is gone.
		return nil
	case err != nil && !errors.Is(err, fs.ErrExist):
		return err
	}
	return disk.Sync(d.path)
}

// AwaitsRecovery reports whether this apply, or this plan's, has changes that may be saved nowhere else.
func (d Dir) AwaitsRecovery() bool {
	entries, _ := os.ReadDir(d.path) // A directory that cannot be read cannot be removed either.
	return disk.Exists(d.Journal()) || disk.Exists(d.ErroredState()) || disk.Exists(d.ScriptedApply()) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if !strings.HasPrefix(entry.Name(), journalLinkPrefix) {
			return false
		}
		_, err := os.Stat(d.file(entry.Name()))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// NoteTemp tells RemoveTemp of the run's temporary directory.
func (d Dir) NoteTemp(path string) {
	// At worst it is left behind.
	_ = os.Remove(d.file("temp"))
	_ = os.Symlink(path, d.file("temp"))
}

// RemoveTemp removes the directory that a supervisor has noted.
func (d Dir) RemoveTemp() error {
	path, _ := os.Readlink(d.file("temp")) // Not every run has one.
	if path == "" {
		return nil
	}
	return errors.Join(wipe.Dir(path), os.Remove(d.file("temp")))
}

// Ended reports whether the run's lock is free at this moment.
func (d Dir) Ended() bool {
	lock, err := disk.TryLock(d.life())
	if err == nil {
		lock.Release()
	}
	return err == nil
}
