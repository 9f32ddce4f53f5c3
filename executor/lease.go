package executor

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/tether"
	"github.com/sluice/sluice/internal/runspec"
)

const shipInterval = 250 * time.Millisecond

var errStopped = errors.New("the run was stopped before it had a result, by a signal or because its worker lost the database")

// RunLeased is Run on a machine that keeps nothing: the run takes what it needs
// from the lease's blob store, and leaves all there, its result last. The end of ctx stops
// the run. RunLeased returns only when none of the run's processes is left.
//
// An error means that nothing is concluded: ctx has ended, the lease is lost, the
// blob store keeps refusing, or a run that can be made again was stopped from outside.
// Archive.Lost then tells of an apply or an edit that had begun, and UploadLeftovers
// stores what it could not.
func (s *Slot) RunLeased(ctx context.Context, lease Lease) (runspec.Result, error) {
	if s.used.Swap(true) {
		return endedWith(runspec.Failed, errSlotUsed), nil
	}
	result, err := s.runLeased(ctx, lease)
	s.endTurn(result)
	s.executor.saveHistory()
	s.executor.evict()
	return result, err
}

func (s *Slot) runLeased(ctx context.Context, lease Lease) (runspec.Result, error) {
	e, spec := s.executor, s.spec
	dir, err := rundir.Of(e.config.DataDir, spec.ID)
	if err != nil {
		return endedWith(runspec.Failed, err), nil
	}
	if result, found, err := settledIn(ctx, lease, spec); found || err != nil {
		return maskResult(result, e.masker), err
	}
	ctx, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	l := &leasedRun{executor: e, lease: lease, spec: spec, dir: dir, lose: lose, term: tether.Term{}.Renewed(lease.Until())}
	l.cargo = &cargo{blobs: lease, spec: spec, dir: dir, shipped: map[string]revision{}, places: map[string]bool{}}
	s.leased = l

	who := tenantOf(spec, l.term.Length)
	leave, err := e.moveIn(ctx, who)
	if err != nil {
		return runspec.Result{}, err
	}
	defer leave()
	result, ended := s.run(ctx)
	if result = maskResult(result, e.masker); ended {
		err = l.cargo.store(ctx, result)
	} else {
		err = l.unconcluded(ctx)
	}
	e.moveOut(who, err == nil)
	if err != nil {
		return runspec.Result{}, err
	}
	// The result stands, and whoever asks for it again does the same.
	if err := retire(ctx, lease, spec, result); err != nil {
		e.config.Logger.Warn("cannot remove an apply's journal from the database", "run", spec.ID, "error", err)
	}
	return result, nil
}

// settledIn gives the result of a run that must not be started again.
func settledIn(ctx context.Context, blobs BlobStore, spec runspec.Spec) (runspec.Result, bool, error) {
	result, found, err := storedIn(ctx, blobs, spec)
	if found || err != nil || !spec.Op.RunsOnce() {
		return result, found, err
	}
	dir, err := rundir.Named(spec.ID)
	if err == nil {
		found, err = hasBlob(ctx, blobs, dir.StartedMark())
	}
	if found {
		result, err = diedLeased(ctx, blobs, spec)
	}
	return result, found, err
}

// leasedRun is a worker's side of a run.
type leasedRun struct {
	executor *Executor
	lease    Lease
	spec     runspec.Spec
	dir      rundir.Dir
	cargo    *cargo
	term     tether.Term
	// lose ends the run's context.
	lose  context.CancelCauseFunc
	begun bool
}

// noting stops the run if err says that its lease is lost.
func (l *leasedRun) noting(err error) error {
	if errors.Is(err, ErrLeaseLost) {
		l.lose(ErrLeaseLost)
	}
	return err
}

// begin is the last step before a supervisor starts. A failure ends the run's context.
func (l *leasedRun) begin(ctx context.Context, j *job) {
	var err error
	if !l.begun {
		l.begun, err = true, l.lease.Begin(ctx)
	}
	if err == nil && l.spec.Op.RunsOnce() {
		err = l.lease.Put(ctx, l.dir.Named().StartedMark(), bytes.NewReader(nil))
	}
	if err != nil {
		l.lose(err)
	}
	l.term = l.term.Renewed(l.lease.Until())
	j.Leased, j.Term = true, l.term
}

// start starts a supervisor on its tether, and attends it.
func (l *leasedRun) start(ctx context.Context, cmd *exec.Cmd) (done func(), err error) {
	conn, theirs, err := tether.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return l.attend(ctx, conn, cmd.Process), nil
}

// attend serves a supervisor and ships what it writes. done follows its end and that of all its processes.
func (l *leasedRun) attend(ctx context.Context, conn net.Conn, supervisor *os.Process) (done func()) {
	exited := make(chan struct{})
	var work sync.WaitGroup
	worker := tether.Worker{
		Until:  l.lease.Until,
		Answer: func(request tether.Request) error { return l.noting(l.cargo.answer(ctx, request)) },
		Kill: func() {
			_ = supervisor.Kill() // It may have ended by itself.
			process.EndStrays(l.dir.Mark(), notedSupervisor(l.dir))
			_ = os.WriteFile(l.dir.Stopped(), nil, 0o600) // Without it the run is taken to have failed.
		},
	}
	work.Go(func() { worker.Serve(ctx, conn, l.term, exited) })
	for _, ship := range []func(context.Context) error{l.cargo.shipViews, l.cargo.shipChanged} {
		work.Go(func() {
			for {
				select {
				case <-exited:
					return
				case <-time.After(shipInterval):
					_ = l.noting(ship(ctx)) // Whoever depends on it asks, and is told.
				}
			}
		})
	}
	return func() {
		close(exited)
		work.Wait()
	}
}

// stopped reports whether the supervisor was stopped from outside before it had a result.
func (l *leasedRun) stopped() bool {
	return l != nil && disk.Exists(l.dir.Stopped()) && !disk.Exists(l.dir.Result())
}

// unconcluded gives why a run has no result.
func (l *leasedRun) unconcluded(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errStopped
}
