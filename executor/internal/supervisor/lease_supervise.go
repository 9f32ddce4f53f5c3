package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/leasechan"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/sensitive"
	"github.com/sluice/sluice/internal/stack"
)

// holdLease comes before a leased run's supervisor starts any process.
func (r *run) holdLease() (err error) {
	if r.Leased {
		r.line, err = leasechan.Inherit(r.Term, r.endWithLease)
	}
	return err
}

// endWithLease leaves nothing of the run alive, not even its supervisor.
func (r *run) endWithLease() {
	kill := func() {
		process.EndStrays(r.dir.Mark(), process.Identity{})
		process.KillAll()
	}
	kill()
	// From here on, nothing can be started.
	syscall.ForkLock.Lock()
	kill()
	r.noteStopped()
	os.Exit(1)
}

// noteStopped tells the worker that the lack of a result is no fault of the run.
func (r *run) noteStopped() {
	if r.Leased {
		_ = os.WriteFile(r.dir.Stopped(), nil, 0o600) // Without it the run is taken to have failed.
	}
}

// leaseLost is nil for a run that has no lease.
func (r *run) leaseLost() <-chan struct{} {
	if r.line == nil {
		return nil
	}
	return r.line.Lost()
}

func (r *run) ask(request leasechan.Request) error {
	if r.line == nil {
		return nil
	}
	return r.line.Ask(request)
}

// flush returns once all that the run has written and that must outlive the machine is in the blob store.
func (r *run) flush() error { return r.ask(leasechan.Request{Kind: leasechan.StoreAll}) }

func (r *run) flushJournal() error { return r.ask(leasechan.Request{Kind: leasechan.StoreJournal}) }

// keptDir holds the kept states and the backups.
func (r *run) keptDir() string {
	if r.Leased {
		return r.dir.Kept()
	}
	return r.DataDir
}

// keptIn is where an operator finds those.
func (r *run) keptIn() string { return r.keptPlace().Words }

func (r *run) keptPlace() localstate.Place {
	if r.Leased {
		return localstate.Place{Dir: r.keptDir(), Words: "the database"}
	}
	return localstate.Place{Dir: r.keptDir(), Words: "the data directory"}
}

// kept is the only way to a kept state, so that one that was not fetched never passes for empty.
func (r *run) kept(repo string, def stack.Definition) (localstate.Kept, error) {
	kept := localstate.For(r.keptPlace(), repo, def)
	name, _ := kept.Names()
	if err := r.ask(leasechan.Request{Kind: leasechan.FetchState, Name: name}); err != nil {
		return kept, failure.Wrap(err, "cannot get the kept local state of %s; %s again", def.Name, job.CommandFor(r.Spec.Op))
	}
	return kept, nil
}

// readKept returns a kept state, or nil if there is none.
func (r *run) readKept(ctx context.Context, repo string, def stack.Definition) ([]byte, error) {
	kept, err := r.kept(repo, def)
	if err != nil {
		return nil, err
	}
	text, err := kept.Read(ctx)
	sensitive.StateFile(r.log.Masker(), text)
	return text, err
}

// bringPlan rebuilds a leased run's working directory. One without a bundle
// is left to be found missing, like a plan that was discarded on one machine.
func (r *run) bringPlan(ctx context.Context) error {
	if !r.Leased {
		return nil
	}
	if r.NoSource != "" {
		return failure.Wrap(errors.New(r.NoSource), "cannot get the commit that was applied; recover again, or %s", job.ByHand)
	}
	if err := r.unpackPlan(ctx); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// erroredState is where a recovery finds the state that the backend had refused.
func (c *recovery) erroredState() string {
	if c.Leased {
		return c.planDir.SavedErroredState()
	}
	return c.planDir.ErroredState()
}
