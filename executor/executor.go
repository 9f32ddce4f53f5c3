// Package executor runs one stack at a time per supervisor: a child process
// that drives Terraform or OpenTofu, outlives the server, and leaves its log and
// its result in files. It knows no forge and no pull request.
package executor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/executor/internal/cache"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/environment"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/internal/secret"
)

var errCancelled = errors.New("the run was cancelled")

// Executor admits runs and starts their supervisors. It is safe for concurrent use.
type Executor struct {
	viewer
	config  Config
	environ []string
	// bounds is nil if runs are not contained.
	bounds    *bounds
	scheduler *schedule.Scheduler
	history   *schedule.History

	mu sync.Mutex
	// unstarted ends the waits of runs that have no supervisor yet, by ID.
	unstarted map[string]context.CancelCauseFunc
	// occupied has, by ID, the directories that leased runs use. Each channel is closed when they leave.
	occupied map[string]chan struct{}
	// turningOut is held to clear up after a leased run, which has several directories.
	turningOut sync.Mutex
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
		occupied:  map[string]chan struct{}{},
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
		cancel(errCancelled)
	}
}

// untilCancelled gives a context that also ends, with errCancelled as its cause, on Cancel.
func (e *Executor) untilCancelled(ctx context.Context, id string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	e.mu.Lock()
	e.unstarted[id] = cancel
	e.mu.Unlock()
	if dir, err := rundir.Of(e.config.DataDir, id); err == nil && dir.CancelRequested() {
		cancel(errCancelled)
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
