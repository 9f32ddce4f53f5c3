package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// replica is the host of a server that shares a database with others, and leaves the runs to workers.
type replica struct {
	*executor.Archive
	server  *Server
	node    *cluster.Replica
	sources *sources
}

func newReplica(s *Server) (*replica, error) {
	config := *s.config.Cluster
	config.Logger = s.log
	node, err := cluster.NewReplica(config)
	if err != nil {
		return nil, err
	}
	r := &replica{Archive: executor.NewArchive(node.Vault(), s.config.Secrets), server: s, node: node, sources: newSources(node, s.mirrors)}
	s.store = markingStore{r.sources}
	return r, nil
}

func (r *replica) start(ctx context.Context) (func() error, error) {
	s, node := r.server, r.node
	// A transaction has queued the jobs for what it changed, so these only spare a wait.
	s.pulls = func(id vcs.PullID) { node.Nudge(cluster.Pulls, cluster.PullKey(id)) }
	s.runs = func(id string) { node.Nudge(cluster.Runs, id) }
	s.senders = func(key string) { node.Nudge(cluster.Receivers, key) }
	s.watchers = func(repo vcs.Repo) {
		brief, cancel := context.WithTimeout(ctx, storePatience)
		defer cancel()
		_ = node.Kick(brief, cluster.Drift, repo.String()) // The next minute's look makes up for it.
	}
	node.Handle(cluster.Pulls, keyed(cluster.ParsePullKey, s.workOnPull))
	node.Handle(cluster.Runs, s.tendRun)
	node.Handle(cluster.Receivers, s.serveReceiver)
	node.Handle(cluster.Drift, keyed(vcs.ParseRepo, s.watchRepo))
	node.Handle(cluster.ModuleTokens, keyed(vcs.ParseRepo, r.mintModuleToken))
	for _, c := range append(s.chores(),
		chore{"look at waiting work", every(s.config.SweepInterval), r.lookAtWaiting},
		chore{"pruning of commits", every(pruneInterval), r.sources.prune},
	) {
		node.Every(c.name, c, func(ctx context.Context) { s.do(ctx, c) })
	}
	return func() error {
		for retry := new(backoff); ctx.Err() == nil; pause(ctx, retry.next, nil) {
			err := errors.Join(r.shareModuleAccess(ctx), s.resumeNotices(ctx), s.forgetUnwatched(ctx))
			if err == nil {
				return node.Run(ctx)
			}
			retry.fail(err)
			s.log.Warn("the replica has yet to take up work", "error", s.describe(err))
		}
		return nil
	}, nil
}

func keyed[K any](parse func(string) K, work func(context.Context, K, <-chan struct{})) cluster.Work {
	return func(ctx context.Context, key string, kicks <-chan struct{}) { work(ctx, parse(key), kicks) }
}

// lookAtWaiting mends what a job has left undone, as on a replica with an outdated config.
func (r *replica) lookAtWaiting(ctx context.Context) error {
	var pulls, runs, receivers []string
	err := r.node.Store().View(ctx, func(tx store.Tx) {
		pulls, runs, receivers = nil, nil, nil
		for _, id := range tx.ActivePulls() {
			if len(tx.Inbox(id, 1)) > 0 {
				pulls = append(pulls, cluster.PullKey(id))
			}
		}
		for _, state := range []string{store.Queued, store.Running} {
			for _, run := range tx.Runs(store.RunFilter{State: state, Limit: math.MaxInt}) {
				runs = append(runs, run.ID)
			}
		}
		for _, notice := range tx.Notices() {
			receivers = append(receivers, notice.Receiver)
		}
	})
	if err != nil {
		return err
	}
	unserved, err := r.node.Unserved(ctx)
	waiting := map[string]int{}
	for _, pool := range unserved {
		waiting[pool]++
	}
	for pool, count := range waiting {
		r.server.log.Warn("runs wait for a pool that has no worker", "pool", pool, "runs", count)
	}
	return errors.Join(err, r.node.Kick(ctx, cluster.Pulls, pulls...), r.node.Kick(ctx, cluster.Runs, runs...), r.node.Kick(ctx, cluster.Receivers, receivers...))
}

// drain only turns the load balancer away: the other replicas take over whatever is left.
func (r *replica) drain(context.Context) { r.server.underway.stopEntries() }

func (r *replica) outcome(ctx context.Context, run store.Run, _ <-chan struct{}) (runspec.Result, bool, error) {
	result, ended, err := r.node.Outcome(ctx, run, r.Lost)
	// A worker does not know the server's secrets.
	return r.Mask(result), ended, err
}

func (r *replica) Discard(ctx context.Context, id string) error {
	if err := r.Archive.Discard(ctx, id); err != nil {
		return err
	}
	return r.node.ForgetLease(ctx, id)
}

func (r *replica) Generated(ctx context.Context, id string) ([]executor.GeneratedFile, error) {
	files, err := r.Archive.Generated(ctx, id)
	if database.Transient(err) {
		err = ofStore(err)
	}
	return files, err
}

func (r *replica) watchRun(id string) (<-chan struct{}, func()) {
	return r.node.Watch(cluster.Runs, id)
}

func (r *replica) waits(ctx context.Context) func(string) string {
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	unserved, _ := r.node.Unserved(brief) // The list is shown without the reasons.
	return func(id string) string {
		if pool := unserved[id]; pool != "" {
			return fmt.Sprintf("a worker of the pool %q, which has none", pool)
		}
		return ""
	}
}

func (r *replica) finished(ctx context.Context, pull vcs.PullID, needed []string) error {
	return r.sources.keep(ctx, pull, needed)
}

func (*replica) Memory() (executor.Memory, bool) { return executor.Memory{}, false }

func (*replica) SyncForgotten() error { return nil }
