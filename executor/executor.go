// Package executor admits runs, starts a supervisor for each, and reads what they
// leave. A supervisor is a child process that drives Terraform or OpenTofu for one
// stack and outlives the server. The executor knows no forge and no pull request.
package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/remote"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/executor/internal/supervisor"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/wipe"
)

// Executor admits runs and starts their supervisors. It is safe for concurrent use.
type Executor struct {
	viewer
	config  Config
	environ []string
	// bounds is nil if runs are not contained.
	bounds    *job.Bounds
	scheduler *schedule.Scheduler
	worker    *remote.Worker
	history   *schedule.History

	mu sync.Mutex
	// unstarted ends the waits of runs that have no supervisor yet, by ID.
	unstarted map[string]context.CancelCauseFunc
}

// New checks the config and prepares the data directory. Supervisors that an
// earlier server left running count against the limit from here on.
func New(config Config) (*Executor, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if err := disk.MakeDir(rundir.Root(config.DataDir)); err != nil {
		return nil, fmt.Errorf("preparing the data directory: %w", err)
	}
	// Terraform prints resolved paths, and they are matched against this one.
	if config.DataDir, err = filepath.EvalSymlinks(config.DataDir); err != nil {
		return nil, fmt.Errorf("preparing the data directory: %w", err)
	}
	environ, withheld := environment.Scrub(config.Environ, config.secrets())
	if at := slices.IndexFunc(withheld, func(name string) bool { return strings.HasPrefix(name, "GIT_CONFIG_") }); at >= 0 {
		// Without one of the numbered variables, git refuses to run at all.
		return nil, fmt.Errorf("%s holds one of the server's own secrets, which no run may have; give private modules a token of their own", withheld[at])
	}
	if len(withheld) > 0 {
		config.Logger.Info("runs do not get variables that hold the server's secrets", "names", withheld)
	}
	e := &Executor{
		config:    config,
		environ:   environ,
		viewer:    viewer{masker: new(secret.Masker).With(config.secrets()...), open: openUnder(config.DataDir)},
		unstarted: map[string]context.CancelCauseFunc{},
		worker:    remote.NewWorker(config.DataDir, config.Logger, config.GitDir),
	}
	if e.bounds, err = config.bounds(); err != nil {
		return nil, err
	}
	e.scheduler, e.history = newScheduler(config)
	if err := errors.Join(e.adoptSupervisors(), e.clearUpAfterDead()); err != nil {
		return nil, fmt.Errorf("looking for running supervisors: %w", err)
	}
	return e, nil
}

// Cancel stops a run, now or whenever it starts, and does not wait for it. The
// engine gets one interrupt and StopGrace to end, and is then killed with all
// that it started. Cancel can be repeated, and works across restarts.
func (e *Executor) Cancel(id string) {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err == nil {
		err = dir.RequestCancel()
	}
	if err != nil {
		e.config.Logger.Error("cannot ask a run to stop", "run", id, "error", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if cancel, ok := e.unstarted[id]; ok {
		cancel(job.ErrCancelled)
	}
}

// untilCancelled returns a context that also ends, with ErrCancelled as its cause, on Cancel.
func (e *Executor) untilCancelled(ctx context.Context, id string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	e.mu.Lock()
	e.unstarted[id] = cancel
	e.mu.Unlock()
	if dir, err := rundir.Of(e.config.DataDir, id); err == nil && dir.CancelRequested() {
		cancel(job.ErrCancelled)
	}
	return ctx, func() {
		e.mu.Lock()
		delete(e.unstarted, id)
		e.mu.Unlock()
		cancel(nil)
	}
}

// Discard removes a plan's working directory and plan file, and keeps its log
// and result. A directory that a run is using goes when that run ends. One whose
// apply awaits recovery goes after that. Discard can be repeated.
func (e *Executor) Discard(_ context.Context, id string) error {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return err
	}
	defer e.evict()
	return dir.Discard()
}

func (e *Executor) evict() {
	// Nothing holds the cache's lock for longer than a few renames.
	evicted, err := cache.Evict(context.Background(), e.config.DataDir, rundir.WorkDirs, e.config.CacheLimit)
	if len(evicted) > 0 {
		e.config.Logger.Info("evicted from the cache", "entries", evicted)
	}
	if err != nil {
		e.config.Logger.Error("cannot evict from the cache", "error", err)
	}
}

// Forget removes all of a plan that has ended, its log and result too.
func (e *Executor) Forget(_ context.Context, id string) error {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return err
	}
	if dir.AwaitsRecovery() {
		return job.ErrAwaitsRecovery(id)
	}
	return wipe.Dir(dir.Path())
}

// DropGenerated frees the room of what Generated returns.
func (e *Executor) DropGenerated(_ context.Context, id string) error {
	dir, err := rundir.Of(e.config.DataDir, id)
	if err != nil {
		return err
	}
	return os.RemoveAll(dir.Generated())
}

// Memory is the resident anonymous memory in bytes, and the limit under which
// runs are admitted, which is zero if there is none.
type Memory = schedule.Memory

// Memory measures this process and its runs, and reports false where it cannot.
func (e *Executor) Memory() (Memory, bool) { return e.scheduler.Memory() }

// SyncForgotten keeps a power cut from bringing back what Forget has removed.
func (e *Executor) SyncForgotten() error { return disk.Sync(rundir.Root(e.config.DataDir)) }

// TreeLife is how long a commit's shared files outlast their last use.
const TreeLife = cache.TreeLife

// ExpireTrees removes the shared files of the commits that no plan holds, and no run has asked for since a time.
func (e *Executor) ExpireTrees(ctx context.Context, before time.Time) error {
	_, err := cache.ExpireTrees(ctx, e.config.DataDir, rundir.WorkDirs, before)
	return err
}

// Supervise carries out the run in runDir, and is all that the process started
// by Config.Supervisor does. The end of ctx stops the run as Cancel does, except
// that any run but an apply or an edit then leaves no result and can be made again.
func Supervise(ctx context.Context, runDir string) error { return supervisor.Run(ctx, runDir) }
