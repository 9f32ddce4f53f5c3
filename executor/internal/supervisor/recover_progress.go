package supervisor

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
)

// recoveryProgress is what the recoveries of one apply know of each other.
type recoveryProgress struct {
	// Runs are their IDs.
	Runs []string `json:"runs"`
	// Errored is set if the apply left an errored.tfstate, of which the backups have a copy.
	Errored bool `json:"errored,omitempty"`
	// TookStranded is set once the kept state has all of the one that the apply's worker could not store.
	TookStranded bool `json:"took_stranded,omitempty"`
	// BackedUp is set once the state has been copied, or found not to exist.
	BackedUp bool `json:"backed_up,omitempty"`
	// BackupSum is the checksum of that state, of which the copy may be encrypted.
	BackupSum string `json:"backup_sum,omitempty"`
	// Locks are those that they may have taken.
	Locks []lockClaim `json:"locks,omitempty"`
	// Report is written ahead of what it tells, which afterwards leaves no trace.
	Report runspec.Recovery `json:"report"`
	AsIs   bool             `json:"as_is,omitempty"`
	// Done is the masked result, once the state is known to be saved.
	Done *runspec.Result `json:"done,omitempty"`
}

func (c *recovery) loadProgress() (err error) {
	c.progress, err = disk.ReadJSON[recoveryProgress](c.applyDir.Recovery())
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			c.log.Printf("starting anew, since the record of an earlier recovery cannot be read: %v", err)
		}
		c.progress = recoveryProgress{}
	} else if !c.WorkerLost || c.progress.Errored || c.progress.Done != nil {
		return nil // Only a lost worker's file can arrive after the first recovery.
	}
	// This comes first, since Terragrunt may copy a committed file of that name over it.
	errored, err := c.readErrored()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if c.progress.Errored = true; err == nil {
		err = c.keep(rundir.ErroredState, errored)
	}
	if err != nil {
		return dataDirFailure(err)
	}
	return nil
}

func (c *recovery) saveProgress() error {
	if err := disk.WriteJSON(c.applyDir.Recovery(), c.progress); err != nil {
		return dataDirFailure(err)
	}
	if err := c.flush(); err != nil {
		return failure.Wrap(err, "cannot store the recovery's progress in the database; recover again")
	}
	return nil
}

// backup returns a file's place among the apply's backups, from the data directory.
func (c *recovery) backup(name string) string { return filepath.Join("backups", c.Spec.ApplyID, name) }

// keep writes a backup, unless there is one of that name.
func (c *recovery) keep(name string, text []byte) error {
	path := filepath.Join(c.keptDir(), c.backup(name))
	if disk.Exists(path) {
		return nil
	}
	return job.PutBackup(path, text)
}
