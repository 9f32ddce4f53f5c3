package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/repair"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/runspec"
)

// recovery is a Recover in progress.
type recovery struct {
	*run
	applyDir rundir.Dir
	progress recoveryProgress
	// account is nil if the apply has no journal that can be read.
	account *journal.Account
}

// recover can be killed at any point, since each step is on record before it is taken.
func (r *run) recover(ctx context.Context) error {
	applyDir, err := rundir.Of(r.DataDir, r.Spec.ApplyID)
	if err != nil {
		return err
	}
	if !disk.Exists(applyDir.Path()) && !r.Spec.AsIs {
		return failure.New("the data directory has no trace of the apply; %s", job.ByHand)
	}
	// Not even --as-is, which would retire a record that a later release can still use.
	if _, err := journal.Read(applyDir.Journal()); errors.Is(err, journal.ErrNewer) {
		return failure.New("%v, and recover again", err)
	}
	if err := r.proveDead(ctx, r.Spec.ApplyID); err != nil {
		return err
	}
	alone, err := disk.AwaitLock(ctx, applyDir.RecoveryLock())
	if err != nil {
		return dataDirFailure(err)
	}
	defer alone.Release()
	if err := r.useWork(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return dataDirFailure(err)
	}

	c := &recovery{run: r, applyDir: applyDir}
	if err := c.loadProgress(); err != nil {
		return err
	}
	if c.progress.Done == nil {
		if err := c.carryOut(ctx); err != nil {
			return err
		}
	}
	if err := c.clearAway(); err != nil {
		return dataDirFailure(err)
	}
	r.result = *c.progress.Done
	return nil
}

func dataDirFailure(err error) error {
	return failure.Wrap(err, "cannot use the data directory; check its room and its permissions, and recover again")
}

// proveDead ends all that is left of a run, or fails.
func (r *run) proveDead(ctx context.Context, id string) error {
	if r.Leased {
		return nil // Its lease has ended, or this run would have none.
	}
	return sandbox.Outside(func() error { return r.endRemains(ctx, id) })
}

func (r *run) endRemains(ctx context.Context, id string) error {
	dir, err := rundir.Of(r.DataDir, id)
	if err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, job.ClaimTimeout)
	defer cancel()
	life, err := dir.Claim(brief)
	if errors.Is(err, context.DeadlineExceeded) {
		return failure.New("the run %s is still alive; wait for its end or cancel it, and recover again", id)
	}
	if err != nil {
		return dataDirFailure(err)
	}
	defer life.Release()
	left, err := job.EndStrays(dir)
	if len(left) > 0 {
		const few = 5
		return failure.New("cannot prove that the run %s is dead, since the processes %v may be its own; end them, and recover again", id, left[:min(few, len(left))])
	}
	if err != nil {
		r.log.Printf("cannot clear up after the run %s: %v", id, err)
	}
	return nil
}

func (c *recovery) carryOut(ctx context.Context) error {
	// The slot has cleared up after an earlier attempt of this very run.
	c.progress.Runs = slices.DeleteFunc(c.progress.Runs, func(id string) bool { return id == c.Spec.ID })
	for _, id := range c.progress.Runs {
		if err := c.proveDead(ctx, id); err != nil {
			return err
		}
	}
	c.progress.Runs = append(c.progress.Runs, c.Spec.ID)
	if err := c.saveProgress(); err != nil {
		return err
	}

	account, err := c.readJournal()
	switch {
	case err == nil:
		c.account = &account
	case errors.Is(err, fs.ErrNotExist):
	case c.Spec.AsIs:
		c.log.Printf("%v", err)
		c.warn("The apply's journal is damaged, so objects that the state lacks cannot be named.")
	default:
		return failure.Wrap(err, "the apply's journal is damaged; %s", job.ByHand)
	}

	switch {
	case disk.Exists(c.planDir.ScriptedApply()):
		err = c.recoverScripted()
	case c.Spec.AsIs:
		err = c.acceptAsIs(ctx)
	case c.account == nil && !c.progress.Errored:
		c.log.Printf("the apply left no change unsaved")
		err = nil
	default:
		err = c.withState(ctx, func(s *stateAccess) error { return c.restore(ctx, s) })
	}
	if err != nil {
		return err
	}
	c.result.Recovery = &c.progress.Report
	done := job.MaskResult(c.result, c.log.Masker())
	c.result.Recovery, c.progress.Done = nil, &done
	return c.saveProgress()
}

// acceptAsIs is the last way out, so nothing that it cannot read stops it.
func (c *recovery) acceptAsIs(ctx context.Context) error {
	var found []byte
	err := c.withState(ctx, func(s *stateAccess) (err error) {
		if found, err = c.backUp(ctx, s); err != nil {
			return err
		}
		return c.unseal(ctx, s)
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		c.log.Printf("%s", failure.Text(err))
		c.warn("The state could not be read, so it may already have objects that are listed here; see the log.")
	}
	if disk.Exists(c.stranded("")) {
		c.warn("No state was taken from the files of the apply's worker, which are kept in %s in the database.", job.StrandedBackups(c.Spec.ApplyID))
	}
	c.progress.Report, c.progress.AsIs = runspec.Recovery{Backup: c.progress.Report.Backup}, true
	if c.account == nil {
		return nil
	}
	if c.account.SealedKey != nil {
		c.account.Base, c.account.Refreshed = nil, nil
	}
	if c.progress.Report.Orphans, err = repair.Orphans(found, *c.account); err != nil {
		c.log.Printf("%v", err)
		c.warn("The state could not be compared with the apply's journal, so objects that it lacks cannot be named.")
	}
	return nil
}

// clearAway lifts the guard on the apply's files. Its errored.tfstate is with the backups already.
func (c *recovery) clearAway() error {
	file := c.applyDir.Journal()
	if c.progress.AsIs && disk.Exists(file) {
		text, err := os.ReadFile(file)
		if err == nil {
			err = c.keep("journal", text)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(c.erroredState()), os.RemoveAll(c.planDir.ScriptedApply()), os.RemoveAll(file), disk.Sync(c.applyDir.Path()))
}
