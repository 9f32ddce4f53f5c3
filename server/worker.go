package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/vault"
	"github.com/sluice/sluice/server/internal/metrics"
	"github.com/sluice/sluice/vcs"
)

const (
	// runsPerCore bounds what a worker without a fixed limit takes from the queue. Its admission decides what starts.
	runsPerCore = 8
	// upkeepInterval is also how long a commit that no run has asked for stays on a worker.
	upkeepInterval = 10 * time.Minute
)

// WorkerConfig sets up a Worker.
type WorkerConfig struct {
	Cluster cluster.Config
	// Pools are those whose runs it takes.
	Pools []string
	// DrainTimeout is how long running applies get once Serve's context has ended.
	DrainTimeout time.Duration
	// Executor has its GitDir, GitCredential and Logger filled in.
	Executor executor.Config
}

// Worker runs stacks for the replicas that share its database. It knows no forge.
type Worker struct {
	config    WorkerConfig
	log       *slog.Logger
	node      *cluster.Worker
	runner    *runner
	checkouts *vault.Checkouts
	metrics   *metrics.Metrics
	runNames  *runNames
	// untidy says that a run may have left files which the database lacks.
	untidy chan struct{}
}

// NewWorker checks the config and prepares the data directory.
func NewWorker(config WorkerConfig) (*Worker, error) {
	w := &Worker{config: config, runNames: new(runNames), untidy: make(chan struct{}, 1)}
	w.log = slog.New(namingHandler{config.Cluster.Logger.Handler(), w.runNames})
	config.Cluster.Logger = w.log
	var err error
	if w.node, err = cluster.NewWorker(config.Cluster, config.Pools); err != nil {
		return nil, err
	}
	runs := config.Executor
	w.checkouts = vault.NewCheckouts(w.node.Vault(), filepath.Join(runs.DataDir, "sources"))
	runs.GitDir, runs.GitCredential, runs.Logger = w.gitDir, w.moduleCredential, w.log
	e, err := executor.New(runs)
	if err != nil {
		return nil, err
	}
	w.metrics = metrics.New(nil, e.Memory)
	w.runner = &runner{
		store: patientStore{w.node.Store()}, executor: e, underway: newUnderway(), log: w.log, admitted: w.metrics.Admitted,
		// The transaction has queued a job.
		wake: func(vcs.PullID) {},
	}
	return w, nil
}

func (w *Worker) gitDir(ctx context.Context, source runspec.Source) (dir string, err error) {
	err = cluster.Persist(ctx, func() (err error) {
		dir, err = w.checkouts.GitDir(ctx, source)
		return err
	})
	return dir, err
}

// Serve takes runs until stop ends and the drain is over. The listener gets the probes and the metrics.
func (w *Worker) Serve(stop context.Context, listener net.Listener) error {
	ctx, end := context.WithCancel(context.WithoutCancel(stop))
	defer end()
	group, ctx := errgroup.WithContext(ctx)
	e := echo.New()
	mountProbes(e, w.node.Store(), w.runner.underway, w.config.Executor.DataDir)
	e.GET("/metrics", echo.WrapHandler(w.metrics.Handler))
	serveHTTP(ctx, group, newHTTPServer(e, defaultTimeouts, w.log), listener)

	group.Go(func() error {
		w.keepUpUntilDone(ctx)
		return nil
	})
	group.Go(func() error {
		defer func() {
			// An apply that outlasted the drain has left its last word on a disk that may go with this process.
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), storePatience)
			defer cancel()
			w.salvage(last)
		}()
		capacity := cmp.Or(w.config.Executor.Parallel, runsPerCore*runtime.NumCPU())
		return w.node.Run(ctx, w.runner.underway.closed, capacity, w.carryOut)
	})
	group.Go(func() error {
		defer end()
		select {
		case <-ctx.Done():
		case <-stop.Done():
			limited, cancel := context.WithTimeout(ctx, w.config.DrainTimeout)
			defer cancel()
			w.runner.drain(limited, w.config.DrainTimeout)
		}
		return nil
	})
	w.log.Info("listening", "address", listener.Addr().String(), "pools", w.config.Pools)
	return group.Wait()
}

func (w *Worker) salvage(ctx context.Context) bool {
	err := w.runner.executor.Salvage(ctx, w.node.Vault())
	if err != nil && !errors.Is(err, context.Canceled) {
		w.log.Warn("what earlier runs have left is not in the database yet", "error", err)
	}
	return err == nil
}

func (w *Worker) keepUpUntilDone(ctx context.Context) {
	for retry := new(backoff); ctx.Err() == nil; {
		if w.salvage(ctx) {
			*retry = backoff{next: time.Now().Add(upkeepInterval)}
		} else {
			retry.fail(nil)
		}
		if err := w.checkouts.Evict(upkeepInterval); err != nil {
			w.log.Warn("cannot remove unused commits", "error", err)
		}
		pause(ctx, retry.next, w.untidy)
	}
}
