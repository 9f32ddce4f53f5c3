package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/output"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/internal/secret"
)

// Slot is one run's turn. It must be run or released.
type Slot struct {
	executor *Executor
	spec     Spec
	// cancelled marks a slot that got no turn, because Cancel came first.
	cancelled bool
	used      atomic.Bool
	free      func()
}

// Admit waits for a turn under the limit. Applies go first and groups take
// turns. Nothing is admitted on a state while an apply on it holds a slot, nor
// a plan or an inspection while one waits. A run that is cancelled meanwhile
// gets a slot at once, whose Run reports that. The only error is the context's.
func (e *Executor) Admit(ctx context.Context, spec Spec) (*Slot, error) {
	waiting, done := e.untilCancelled(ctx, spec.ID)
	defer done()
	free, err := e.scheduler.Admit(waiting, requestOf(spec))
	switch {
	case err == nil:
		return &Slot{executor: e, spec: spec, free: free}, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return &Slot{executor: e, spec: spec, cancelled: true, free: func() {}}, nil
}

func requestOf(spec Spec) schedule.Request {
	return schedule.Request{Group: spec.Group, State: spec.State, Apply: spec.Op == Apply}
}

// Release gives up a turn that was not used. It can be repeated, and does
// nothing after Run, which holds the turn for as long as its supervisor lives.
func (s *Slot) Release() {
	if !s.used.Swap(true) {
		s.free()
	}
}

// Run starts the run's supervisor, waits for it and releases the slot. Every
// failure is a Result. The only error is the context's, whose end stops the
// waiting but not a supervisor that has started. A run that has a result, or an
// apply that has started before, is reported and not started again.
func (s *Slot) Run(ctx context.Context) (Result, error) {
	if s.used.Swap(true) {
		return endedWith(Failed, errors.New("the run's slot was already used or released")), nil
	}
	finished := make(chan Result, 1)
	go func() {
		result, ended := s.run(ctx)
		s.free()
		s.executor.evict()
		if ended {
			finished <- result.masked(s.executor.masker)
		}
	}()
	select {
	case result := <-finished:
		return result, nil
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
}

// run reports false if ctx ended before a supervisor was started.
func (s *Slot) run(ctx context.Context) (Result, bool) {
	e, spec := s.executor, s.spec
	dir, err := rundir.Of(e.config.DataDir, spec.ID)
	if err != nil {
		return endedWith(Failed, err), true
	}
	life, err := dir.Claim(ctx)
	if err != nil {
		return endedWith(Failed, failure.Wrap(err, "cannot prepare the run's directory")), ctx.Err() == nil
	}
	defer life.Release()
	if result, ok := settled(dir, spec); ok {
		return result, true
	}
	if s.cancelled {
		return e.endUnstarted(dir, spec, errCancelled), true
	}

	preparing, done := e.untilCancelled(ctx, spec.ID)
	job, err := e.prepare(preparing, dir, spec)
	if cause := context.Cause(preparing); cause != nil {
		err = cause
	}
	done()
	if ctx.Err() != nil {
		return Result{}, false
	}
	if err != nil {
		return e.endUnstarted(dir, spec, err), true
	}

	err = e.runSupervisor(dir, job, life)
	if result, ok := settled(dir, spec); ok {
		return result, true
	}
	e.config.Logger.Error("a supervisor left no result", "run", spec.ID, "error", err, "output", dir.SupervisorOutput())
	return endedWith(Failed, failure.Wrap(err, "the run's supervisor ended without a result; plan again")), true
}

func (e *Executor) prepare(ctx context.Context, dir rundir.Dir, spec Spec) (job, error) {
	c := e.config
	j := job{
		Spec: spec, DataDir: c.DataDir, Downloads: c.Downloads, NoRelay: c.NoRelay,
		RunTimeout: c.RunTimeout, StopGrace: c.StopGrace, LockTimeout: c.LockTimeout,
	}
	err := spec.validate()
	if err != nil {
		return j, err
	}
	if j.EnvSets, err = envSetsFor(c.EnvSets, spec); err != nil {
		return j, err
	}
	if err := errors.Join(dir.Reset(), disk.WriteJSON(dir.Request(), requestOf(spec))); err != nil {
		return j, failure.Wrap(err, "cannot prepare the run's directory")
	}
	if spec.Op != Apply {
		if j.GitDir, err = c.GitDir(ctx, spec.Source); err != nil {
			return j, failure.Wrap(err, "cannot get the commit to run")
		}
	}
	return j, nil
}

// endUnstarted records the end of a run that never got a supervisor.
func (e *Executor) endUnstarted(dir rundir.Dir, spec Spec, cause error) Result {
	result := endedWith(Failed, cause)
	if errors.Is(cause, errCancelled) {
		result.Outcome = Cancelled
	}
	if redactor, err := secret.NewMasker(nil, spec.Redact); err == nil {
		result = result.masked(redactor)
	}
	result = result.masked(e.masker)
	result.Error = output.ClipError(result.Error)
	if err := errors.Join(disk.WriteFile(dir.Log(), []byte(result.Error+"\n")), writeResult(dir, result)); err != nil {
		e.config.Logger.Error("cannot store a run's result", "run", spec.ID, "error", err)
	}
	return result
}

// runSupervisor hands the run's lock to the child, so that at no moment between
// the decision to start and the child's end can the run be taken for dead.
func (e *Executor) runSupervisor(dir rundir.Dir, j job, life *disk.Lock) error {
	input, err := json.Marshal(j)
	if err != nil {
		return err
	}
	// A pipe would break when the server exits.
	stderr, err := os.OpenFile(dir.SupervisorOutput(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer stderr.Close()

	argv := append(slices.Clone(e.config.Supervisor), dir.Path())
	cmd := exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	cmd.Env = e.environ
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), stderr
	cmd.ExtraFiles = []*os.File{life.File()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting it: %w", err)
	}
	if err := cmd.Wait(); err != nil {
		process.KillOrphans(cmd.Process.Pid)
		return err
	}
	return errors.New("it was told to stop")
}
