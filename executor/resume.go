package executor

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/internal/runspec"
)

// Resume finds out what became of a run after a restart. It gives the stored
// result, first waiting for a supervisor that is still alive. An apply whose
// supervisor died without a result is Interrupted, and an edit Failed. It reports false for a run
// that never started and for a plan or an inspection that died; those may be
// admitted again. The only error is the context's.
func (e *Executor) Resume(ctx context.Context, spec runspec.Spec) (runspec.Result, bool, error) {
	dir, err := rundir.Of(e.config.DataDir, spec.ID)
	if err == nil {
		err = dir.AwaitEnd(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			return runspec.Result{}, false, ctx.Err()
		}
		return unknownEnd(spec, failure.Wrap(err, "cannot tell what became of the run")), true, nil
	}
	result, ok := settled(dir, spec)
	return maskResult(result, e.masker), ok, nil
}

// settled gives the result of a run that must not be started again. The run
// must have no living supervisor.
func settled(dir rundir.Dir, spec runspec.Spec) (runspec.Result, bool) {
	result, err := readResult(dir)
	switch {
	case err == nil:
		if spec.Op == runspec.Apply && result.Outcome != runspec.Interrupted {
			tidyAfterApply(dir, spec, result)
		}
		return result, true
	case !errors.Is(err, fs.ErrNotExist):
		return afterDeath(unknownEnd(spec, failure.Wrap(err, "cannot read the run's result")), dir, spec), true
	case spec.Op == runspec.Apply && dir.Started():
		return afterDeath(endedWith(runspec.Interrupted, errors.New("the apply's supervisor died, so its state may not be saved")), dir, spec), true
	case spec.Op.EditsState() && dir.Started():
		return diedEditing(dir, spec), true
	}
	return runspec.Result{}, false
}

// tidyAfterApply removes the journal, in case the supervisor was killed just
// before it could, and carries out a Discard that the journal has put off.
func tidyAfterApply(dir rundir.Dir, spec runspec.Spec, result runspec.Result) {
	planDir, err := planDirOf(dir, spec)
	if err != nil || retireJournal(dir, result) != nil {
		return
	}
	// Whoever else uses the directory does the same on leaving it.
	brief, cancel := context.WithTimeout(context.Background(), cancelPoll)
	defer cancel()
	if leave, err := planDir.UseWork(brief); err == nil {
		_ = leave() // The run's result stands.
	}
}

func planDirOf(apply rundir.Dir, spec runspec.Spec) (rundir.Dir, error) {
	return rundir.Of(filepath.Dir(filepath.Dir(apply.Path())), spec.PlanID)
}

func unknownEnd(spec runspec.Spec, cause error) runspec.Result {
	if spec.Op == runspec.Apply {
		return endedWith(runspec.Interrupted, cause)
	}
	return endedWith(runspec.Failed, cause)
}

// adoptSupervisors gives each living supervisor a slot until it ends. Doing so
// before anything is admitted leaves no race between Resume and Admit.
func (e *Executor) adoptSupervisors() error {
	dirs, err := rundir.Living(e.config.DataDir)
	for _, dir := range dirs {
		request, err := disk.ReadJSON[schedule.Request](dir.Request())
		if err != nil {
			e.config.Logger.Warn("cannot tell which state a running supervisor uses", "dir", dir.Path(), "error", err)
		}
		turn := e.scheduler.Adopt(request)
		watchAdopted(turn, dir)
		go func() {
			defer turn.Free()
			if err := dir.AwaitEnd(context.Background()); err != nil {
				e.config.Logger.Error("cannot follow a running supervisor", "dir", dir.Path(), "error", err)
			}
			e.clearUpUnlessClaimed(dir)
		}()
	}
	return err
}
