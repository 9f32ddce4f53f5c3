package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/rundir"
)

// stranded returns the recovery's copy of a file that the apply's worker could store only after its lease.
func (c *recovery) stranded(name string) string {
	return filepath.Join(c.keptDir(), job.StrandedBackups(c.Spec.ApplyID), name)
}

// readJournal is journal.Read, and warns if a lost worker may have done more than that tells.
func (c *recovery) readJournal() (journal.Account, error) {
	if !c.WorkerLost {
		return journal.Read(c.applyDir.Journal())
	}
	stored, storedErr := job.ReadFrom(c.applyDir.Journal(), 0)
	stranded, strandedErr := job.ReadFrom(c.stranded(job.StrandedJournal), 0)
	if err := errors.Join(storedErr, strandedErr); err != nil {
		return journal.Account{}, err
	}
	account, whole, err := job.LostAccount(stored, stranded)
	switch place := job.StrandedBackups(c.Spec.ApplyID); {
	case whole:
		c.log.Printf("going by the journal in %s", place)
	// Run steps keep no journal, so any file of theirs is the worker's last word.
	case !errors.Is(err, fs.ErrNotExist) || !disk.Exists(c.stranded("")):
		c.warn("The apply's worker was lost, and may have made changes after its last word to the database. If it comes back, its files will appear in %s in the database; compare them with the state.", place)
	}
	return account, err
}

// readErrored returns the state that the backend had refused. The worker's own copy is the later one.
func (c *recovery) readErrored() ([]byte, error) {
	stored, storedErr := os.ReadFile(c.erroredState())
	stranded, err := os.ReadFile(c.stranded(rundir.ErroredState))
	if !c.WorkerLost || errors.Is(err, fs.ErrNotExist) || err == nil && storedErr == nil && !job.WholeState(stranded) {
		return stored, storedErr
	}
	return stranded, err
}

// takeStranded brings a kept state up to the copy that the apply's worker had, and gives it as it is then.
func (c *recovery) takeStranded(ctx context.Context, s *stateAccess, found []byte) ([]byte, error) {
	text, err := job.ReadFrom(c.stranded(s.keptName), 0)
	if err != nil {
		return nil, dataDirFailure(err)
	}
	if !c.WorkerLost || !job.WholeState(text) {
		return found, nil
	}
	name := path.Join(job.StrandedBackups(c.Spec.ApplyID), s.keptName)
	if found, err = c.pushLeft(ctx, s, found, leftState{name: name, text: text}); err != nil {
		return nil, err
	}
	c.log.Printf("the kept state has all of %s", name)
	c.progress.TookStranded = true
	return found, c.saveProgress()
}
