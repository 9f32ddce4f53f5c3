package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/console"
	"github.com/sluice/sluice/vcs"
)

// alone is the host of a server that runs its stacks itself.
type alone struct {
	*executor.Executor
	server *Server
	runner *runner
	// recordedEarlier holds the applies that an earlier process let begin.
	recordedEarlier map[string]bool
}

func newAlone(s *Server) (*alone, error) {
	config := s.config.Executor
	config.DataDir, config.Secrets, config.Logger = s.config.DataDir, s.config.Secrets, s.log
	config.GitDir, config.GitCredential = s.mirrors.gitDir, s.config.Modules.credential
	e, err := executor.New(config)
	if err != nil {
		return nil, err
	}
	return &alone{Executor: e, server: s, recordedEarlier: map[string]bool{}, runner: &runner{
		store: s.store, executor: e, underway: s.underway, log: s.log,
		admitted: func(run store.Run) { s.metrics.Admitted(run) }, wake: func(id vcs.PullID) { s.pulls.kick(id) },
	}}, nil
}

func (a *alone) start(ctx context.Context) (func() error, error) {
	s := a.server
	pulls, runs := newCrew(ctx, s.workOnPull), newCrew(ctx, s.tendRun)
	watchers, senders := newCrew(ctx, s.watchRepo), newCrew(ctx, s.serveReceiver)
	s.pulls, s.runs, s.watchers, s.senders = pulls.kick, runs.kick, watchers.kick, senders.kick
	var clocks sync.WaitGroup
	wait := func() error {
		<-ctx.Done()
		clocks.Wait()
		runs.wait()
		pulls.wait()
		watchers.wait()
		senders.wait()
		return nil
	}
	if err := errors.Join(s.resumeNotices(ctx), a.resumeRuns(ctx), s.forgetUnwatched(ctx)); err != nil {
		return wait, err
	}
	treeLife := s.upkeepEvery(executor.TreeLife)
	expireTrees := func(ctx context.Context) error { return a.ExpireTrees(ctx, time.Now().Add(-treeLife)) }
	for _, chore := range append(s.chores(), chore{"removal of unused source trees", every(treeLife), expireTrees}) {
		clocks.Go(func() {
			for ctx.Err() == nil {
				s.do(ctx, chore)
				pause(ctx, chore.next(time.Now()), nil)
			}
		})
	}
	return wait, nil
}

// resumeRuns must come before any decision, which may record more applies.
func (a *alone) resumeRuns(ctx context.Context) error {
	var active []string
	err := a.server.store.View(ctx, func(tx store.Tx) {
		active = tx.ActiveRuns()
		for _, id := range active {
			run, _ := tx.Run(id)
			if run.Result == nil && !run.Started.IsZero() {
				// Its supervisor may be alive.
				a.runner.underway.enter(run.Spec)
				a.recordedEarlier[id] = run.Spec.Op == runspec.Apply
			}
			if run.Spec.Op.EditsState() {
				a.recordedEarlier[id] = true
			}
		}
	})
	if err != nil {
		return err
	}
	for _, id := range active {
		a.server.runs.kick(id)
	}
	return nil
}

func (a *alone) outcome(ctx context.Context, run store.Run, kicks <-chan struct{}) (runspec.Result, bool, error) {
	result, err := a.execute(ctx, run, kicks)
	if errors.Is(err, errDraining) {
		return result, false, nil
	}
	return result, true, err
}

func (a *alone) execute(ctx context.Context, run store.Run, kicks <-chan struct{}) (runspec.Result, error) {
	answered, unwatch := a.runner.watch(ctx, run.Spec.ID, kicks)
	defer unwatch()
	result, found, err := a.Resume(ctx, run.Spec)
	if found || err != nil {
		return result, err
	}
	if a.recordedEarlier[run.Spec.ID] {
		// Its requirements were read too long ago to start it now.
		return notBegun, nil
	}
	a.runner.underway.leave(run.Spec.ID)
	slot, err := a.runner.admit(ctx, run.Spec)
	if err != nil {
		return result, err
	}
	defer slot.Release()
	return a.runner.start(ctx, run, slot, answered, (*executor.Slot).Run)
}

func (a *alone) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, a.server.config.DrainTimeout)
	defer cancel()
	if a.runner.drain(ctx, a.server.config.DrainTimeout) {
		a.server.awaitReplies(ctx)
	}
}

func (a *alone) waits(context.Context) func(string) string {
	waits := a.Waits()
	return func(id string) string {
		if a.runner.underway.draining() {
			return "the next server, since this one is shutting down"
		}
		return console.WaitWords(waits[id])
	}
}

func (*alone) watchRun(string) (<-chan struct{}, func()) { return nil, func() {} }

func (*alone) finished(context.Context, vcs.PullID, []string) error { return nil }
