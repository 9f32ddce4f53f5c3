package executor

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/measure"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/executor/internal/tether"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
)

// Slot is one run's turn. It must be run or released.
type Slot struct {
	executor *Executor
	spec     runspec.Spec
	// turn is nil if Cancel came first.
	turn *schedule.Turn
	used atomic.Bool
	// leased is nil except in RunLeased.
	leased *leasedRun
}

var errSlotUsed = errors.New("the run's slot was already used or released")

// Admit waits for a turn under the limit. Applies go first and groups take
// turns. Nothing is admitted on a state while an apply on it holds a slot, nor
// a plan or an inspection while one waits. A run that is cancelled meanwhile
// gets a slot at once, whose Run reports that. The only error is the context's.
func (e *Executor) Admit(ctx context.Context, spec runspec.Spec) (*Slot, error) {
	waiting, done := e.untilCancelled(ctx, spec.ID)
	defer done()
	turn, err := e.scheduler.Admit(waiting, requestOf(spec))
	switch {
	case err == nil:
		return &Slot{executor: e, spec: spec, turn: turn}, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return &Slot{executor: e, spec: spec}, nil
}

// Release gives up a turn that was not used. It can be repeated, and does
// nothing after Run, which holds the turn for as long as its supervisor lives.
func (s *Slot) Release() {
	if !s.used.Swap(true) && s.turn != nil {
		s.turn.Free()
	}
}

// Run starts the run's supervisor, waits for it and releases the slot. Every
// failure is a Result. The only error is the context's, whose end stops the
// waiting but not a supervisor that has started. A run that has a result, or an
// apply or edit that has started before, is reported and not started again. Any other
// run that is killed from outside is tried once more, alone.
func (s *Slot) Run(ctx context.Context) (runspec.Result, error) {
	if s.used.Swap(true) {
		return endedWith(runspec.Failed, errSlotUsed), nil
	}
	finished := make(chan runspec.Result, 1)
	go func() {
		result, ended := s.run(ctx)
		s.endTurn(result)
		// A caller that has left may be done with the data directory too.
		if ctx.Err() == nil {
			s.executor.saveHistory()
			s.executor.evict()
		}
		if ended {
			finished <- maskResult(result, s.executor.masker)
		}
	}()
	select {
	case result := <-finished:
		return result, nil
	case <-ctx.Done():
		return runspec.Result{}, ctx.Err()
	}
}

func (s *Slot) endTurn(result runspec.Result) {
	switch {
	case s.turn == nil:
	case s.spec.Op == runspec.Plan && result.Outcome == runspec.Succeeded:
		s.turn.Complete()
	default:
		s.turn.Free()
	}
}

// run reports false if the run was abandoned.
func (s *Slot) run(ctx context.Context) (runspec.Result, bool) {
	e, spec := s.executor, s.spec
	dir, err := rundir.Of(e.config.DataDir, spec.ID)
	if err != nil {
		return endedWith(runspec.Failed, err), true
	}
	life, err := dir.Claim(ctx)
	if err != nil {
		return endedWith(runspec.Failed, failure.Wrap(err, "cannot prepare the run's directory")), ctx.Err() == nil
	}
	defer life.Release()
	e.clearUpIfDied(dir)
	if result, ok := settled(dir, spec); ok {
		return result, true
	}
	if s.turn == nil {
		return e.endUnstarted(dir, spec, errCancelled), true
	}

	result, end := s.attempt(ctx, dir, life, false)
	if end == killed {
		result, end = s.attempt(ctx, dir, life, true)
	}
	if end == killed {
		result.Error = output.ClipError(killedTwice + "\n" + result.Error)
		if err := writeResult(dir, result); err != nil {
			e.config.Logger.Error("cannot store a run's result", "run", spec.ID, "error", err)
		}
	}
	return result, end != abandoned
}

// ending is how an attempt ended.
type ending int

const (
	concluded ending = iota
	// killed is never said of an apply or an edit, which must not be repeated.
	killed
	// abandoned means that the context ended before a supervisor was started,
	// or that a leased run that can be made again was stopped from outside.
	abandoned
)

func (s *Slot) attempt(ctx context.Context, dir rundir.Dir, life *disk.Lock, retry bool) (runspec.Result, ending) {
	e, spec := s.executor, s.spec
	preparing, done := e.untilCancelled(ctx, spec.ID)
	var j job
	var err error
	if retry {
		e.config.Logger.Warn("a run was killed, most likely for lack of memory, and will be retried alone", "run", spec.ID)
		// Without a result, the run is made again if the server stops meanwhile.
		err = errors.Join(os.RemoveAll(dir.Result()), s.turn.AwaitSolitude(preparing))
	}
	if err == nil {
		j, err = e.prepare(preparing, dir, spec)
	}
	if s.leased != nil {
		s.leased.cargo.log.rewind()
		if err == nil {
			err = s.leased.fetch(preparing, &j)
		}
	}
	if cause := context.Cause(preparing); cause != nil {
		err = cause
	}
	done()
	if err == nil && s.leased != nil {
		s.leased.begin(ctx, &j)
	}
	if ctx.Err() != nil {
		return runspec.Result{}, abandoned
	}
	if err != nil {
		return e.endUnstarted(dir, spec, err), concluded
	}

	j.Retry = retry
	host := measure.Host()
	kills := host.MemoryKills()
	exit := s.runSupervisor(ctx, dir, j, life)
	result, ok := settled(dir, spec)
	switch stopped := s.leased.stopped(); {
	case stopped && !spec.Op.RunsOnce():
		return runspec.Result{}, abandoned
	case stopped && result.Outcome == runspec.Interrupted:
		result.Error = tether.ErrLost.Error() + ", and its state may not be saved"
	case stopped && ok:
		result.Error = tether.ErrLost.Error() + ", and may or may not have made its change; " + checkByHand
	case !ok:
		e.config.Logger.Error("a supervisor left no result", "run", spec.ID, "error", exit, "output", dir.SupervisorOutput())
		result = endedWith(runspec.Failed, failure.Wrap(exit, "the run's supervisor ended without a result; %s again", commandFor(spec.Op)))
	}
	if !spec.Op.RunsOnce() && killedFromOutside(dir, result, exit, host.MemoryKills() > kills) {
		return result, killed
	}
	return result, concluded
}

func (e *Executor) prepare(ctx context.Context, dir rundir.Dir, spec runspec.Spec) (job, error) {
	c := e.config
	j := job{
		Spec: spec, DataDir: c.DataDir, Downloads: c.Downloads, NoRelay: c.NoRelay, Conftest: c.findConftest(),
		RunTimeout: c.RunTimeout, StopGrace: c.StopGrace, LockTimeout: c.LockTimeout, Bounds: e.bounds,
	}
	err := validateSpec(spec)
	if err != nil {
		return j, err
	}
	if j.EnvSets, err = envSetsFor(c.EnvSets, spec); err != nil {
		return j, err
	}
	if j.GitAccess, err = e.gitAccessFor(ctx, spec); err != nil {
		return j, err
	}
	if err := errors.Join(dir.Reset(), disk.WriteJSON(dir.Request(), requestOf(spec))); err != nil {
		return j, failure.Wrap(err, "cannot prepare the run's directory")
	}
	if !spec.Op.UsesPlan() {
		if j.GitDir, err = c.GitDir(ctx, spec.Source); err != nil {
			return j, failure.Wrap(err, "cannot get the commit to run")
		}
	}
	return j, nil
}

// endUnstarted records the end of a run that never got a supervisor.
func (e *Executor) endUnstarted(dir rundir.Dir, spec runspec.Spec, cause error) runspec.Result {
	result := endedWith(runspec.Failed, cause)
	if errors.Is(cause, errCancelled) {
		result.Outcome = runspec.Cancelled
	}
	if redactor, err := secret.NewMasker(nil, spec.Redact); err == nil {
		result = maskResult(result, redactor)
	}
	result = maskResult(result, e.masker)
	result.Error = output.ClipError(result.Error)
	if err := errors.Join(disk.WriteFile(dir.Log(), []byte(result.Error+"\n")), writeResult(dir, result)); err != nil {
		e.config.Logger.Error("cannot store a run's result", "run", spec.ID, "error", err)
	}
	return result
}
