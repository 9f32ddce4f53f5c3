package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/repair"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/runspec"
)

// restore gives the state all that the apply has done.
func (c *recovery) restore(ctx context.Context, s *stateAccess) error {
	found, err := c.backUp(ctx, s)
	if err == nil {
		err = c.unseal(ctx, s)
	}
	if err == nil && s.held == nil {
		if err = c.freeLock(ctx, s); err == nil {
			found, err = s.pull(ctx)
		}
	}
	// An errored.tfstate is later than any kept state of the same apply.
	if err == nil && s.held != nil && !c.progress.TookStranded && !c.progress.Errored {
		found, err = c.takeStranded(ctx, s, found)
	}
	if err == nil && c.progress.Errored && !c.progress.Report.PushedErrored {
		found, err = c.pushErrored(ctx, s, found)
	}
	if err != nil || c.account == nil {
		return err
	}

	repaired, err := c.repair(found)
	if err != nil {
		return err
	}
	report := &c.progress.Report
	if repaired.State == nil {
		// Once the state is repaired, only the record of that still tells all.
		if len(report.Restored) == 0 {
			report.Tainted, report.Orphans = repaired.Tainted, repaired.Orphans
		}
		return nil
	}
	report.Restored, report.Tainted, report.Orphans = nil, repaired.Tainted, repaired.Orphans
	for _, step := range repaired.Restored {
		report.Restored = append(report.Restored, runspec.Step{Action: string(step.Action), Address: step.Shown, Failed: step.Failed})
	}
	saved, err := c.push(ctx, s, found, repaired.State)
	if err != nil {
		return err
	}
	if again, err := repair.Repair(saved, *c.account); err != nil || again.State != nil {
		return notSaved(err)
	}
	return nil
}

// unseal opens the journal of an encrypted state.
func (c *recovery) unseal(ctx context.Context, s *stateAccess) error {
	if c.account == nil || c.account.SealedKey == nil {
		return nil
	}
	holder, err := s.cli.Decrypt(ctx, c.account.SealedKey, c.spareBackend())
	if err == nil {
		err = c.account.Unseal(holder)
	}
	if err != nil {
		return failure.Wrap(err, "cannot decrypt the apply's journal; give the stack the key that the apply had and recover again, or %s", job.ByHand)
	}
	return nil
}

// keepPulled writes a backup of a state that the engine has given in plain form, encrypted again if the state is.
func (c *recovery) keepPulled(ctx context.Context, s *stateAccess, name string, plain []byte) error {
	stored, _, err := s.cli.Encrypt(ctx, plain, c.spareBackend())
	if err != nil {
		return failure.Wrap(err, "cannot encrypt a copy of the state; check the stack's key provider, and recover again")
	}
	if err := c.keep(name, stored); err != nil {
		return dataDirFailure(err)
	}
	return nil
}

func notSaved(err error) error {
	return failure.Wrap(err, "the state that was read back is not the one that was pushed; check who else writes to it, and recover again")
}

func (c *recovery) repair(found []byte) (repair.Repaired, error) {
	repaired, err := repair.Repair(found, *c.account)
	if err != nil {
		return repaired, failure.Wrap(err, "the state has changed in a way that the apply's journal does not explain; %s", job.ByHand)
	}
	return repaired, nil
}

// backUp copies the state as it was first found, and returns the present one.
func (c *recovery) backUp(ctx context.Context, s *stateAccess) ([]byte, error) {
	if s.held == nil {
		found, err := s.pull(ctx)
		if err != nil {
			return nil, err
		}
		return found, c.keepFound(found, func() error { return c.keepPulled(ctx, s, job.StateBackup, found) })
	}
	err := c.keepFound(s.held.Found, func() error {
		if err := c.keep(job.StateBackup, s.held.Found); err != nil {
			return dataDirFailure(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if s.held.Damaged && !c.Spec.AsIs {
		c.log.Printf("the kept state was cut short; going back to the one from before the apply")
		previous, err := s.held.Previous()
		if err == nil {
			err = errors.Join(s.held.Replace(previous), s.stage(previous))
		}
		if err != nil {
			return nil, dataDirFailure(err)
		}
	}
	return s.pull(ctx)
}

func (c *recovery) keepFound(found []byte, keep func() error) error {
	if c.progress.BackedUp {
		return nil
	}
	if len(found) > 0 {
		if err := keep(); err != nil {
			return err
		}
		c.progress.Report.Backup, c.progress.BackupSum = c.backup(job.StateBackup), checksumOf(found)
	}
	c.progress.BackedUp = true
	return c.saveProgress()
}

func checksumOf(state []byte) string { return fmt.Sprintf("%x", sha256.Sum256(state)) }

// pushErrored pushes the state that the backend had refused, and returns what it then holds.
func (c *recovery) pushErrored(ctx context.Context, s *stateAccess, found []byte) ([]byte, error) {
	name := c.backup(rundir.ErroredState)
	text, err := sandbox.ReadOutside(filepath.Join(c.keptDir(), name))
	if err != nil {
		return nil, dataDirFailure(err)
	}
	if _, err := parseSnapshot(text); err != nil && c.account != nil {
		c.warn("The apply's errored.tfstate was cut short, so the state is repaired from the journal.")
		return found, nil
	}
	if found, err = c.pushLeft(ctx, s, found, leftState{name: name, text: text, uncounted: c.account != nil}); err != nil {
		return nil, err
	}
	c.progress.Report.PushedErrored = true
	return found, c.saveProgress()
}

// leftState is a state that the apply's engine wrote, and that never got to its place.
type leftState struct {
	// name is its place among the backups.
	name string
	text []byte
	// uncounted allows it the serial of the state that it follows.
	uncounted bool
}

// pushLeft replaces found, unless that has moved on since the apply, and returns the state as it is then.
func (c *recovery) pushLeft(ctx context.Context, s *stateAccess, found []byte, left leftState) ([]byte, error) {
	text := left.text
	state, err := parseSnapshot(text)
	if state.Encrypted != "" {
		if text, err = s.cli.Decrypt(ctx, text, c.spareBackend()); err == nil {
			state, err = parseSnapshot(text)
		}
	}
	if err != nil {
		return nil, failure.Wrap(err, "cannot read %s in %s; %s", left.name, c.keptIn(), job.ByHand)
	}
	if state.sameAs(found) {
		return found, nil
	}

	// The apply has released its lock, and a serial alone does not show who has written since.
	if c.account != nil {
		if _, err := c.repair(found); err != nil {
			return nil, err
		}
	}
	if text, err = state.succeeding(found, text, left.uncounted); err != nil {
		return nil, failure.Wrap(err, "the state has moved on since the apply left %s in %s; %s", left.name, c.keptIn(), job.ByHand)
	}
	if found, err = c.push(ctx, s, found, text); err != nil {
		return nil, err
	}
	if !state.sameAs(found) {
		return nil, notSaved(nil)
	}
	return found, nil
}

// push replaces found, and returns the state as it is read back. The new state
// has the very next serial, so the engine refuses it after anybody else's write.
func (c *recovery) push(ctx context.Context, s *stateAccess, found, state []byte) ([]byte, error) {
	// The state may have changed since the first recovery's copy.
	if s.held == nil && len(found) > 0 && checksumOf(found) != c.progress.BackupSum {
		replaced, _ := parseSnapshot(found)
		if err := c.keepPulled(ctx, s, fmt.Sprintf("serial-%d.tfstate", replaced.Serial), found); err != nil {
			return nil, err
		}
	}
	// The state is plain, and the temporary directory goes even after a kill.
	file := filepath.Join(c.temp, "repaired.tfstate")
	defer os.Remove(file)
	if err := disk.WriteFile(file, state); err != nil {
		return nil, dataDirFailure(err)
	}
	err := c.locking(engine.PushOperation, func() error {
		if err := s.cli.PushState(ctx, file); err != nil {
			return failure.Wrap(err, "the backend did not take the repaired state; check that it takes writes and that nobody else uses the state, and recover again")
		}
		return s.commit()
	})
	if err != nil {
		return nil, err
	}
	return s.pull(ctx)
}
