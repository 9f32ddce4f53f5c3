package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/cluster"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/vault"
	"github.com/sluice/sluice/vcs"
)

const (
	// sourceLife is how long a commit that nothing needs stays in the database.
	sourceLife = 6 * time.Hour
	// sourceTrust is how long a commit that was seen there is taken to be there.
	sourceTrust = time.Hour
)

// sources is a store in which no run is queued before its commit is where a
// worker can get it. Only those commits are sent, not each that is looked at.
type sources struct {
	store.Store
	shared  *vault.Sources
	mirrors *mirrors

	mu   sync.Mutex
	seen map[runspec.Source]time.Time
}

func newSources(node *cluster.Replica, mirrors *mirrors) *sources {
	return &sources{Store: node.Store(), shared: vault.NewSources(node.Vault()), mirrors: mirrors, seen: map[runspec.Source]time.Time{}}
}

// queueWatcher notes the sources of the runs that a transaction queues.
type queueWatcher struct {
	store.Tx
	queued map[runspec.Source]bool
}

func (w queueWatcher) PutRun(run store.Run) {
	if run.Result == nil && run.Started.IsZero() && !run.Stop {
		w.queued[run.Spec.Source] = true
	}
	w.Tx.PutRun(run)
}

// Update calls off a transaction that needs a commit to be sent, and makes it again afterwards.
func (s *sources) Update(ctx context.Context, write func(store.Tx)) error {
	tried := map[runspec.Source]bool{}
	for {
		attempt, callOff := context.WithCancel(ctx)
		var unsent map[runspec.Source]bool
		err := s.Store.Update(attempt, func(tx store.Tx) {
			unsent = map[runspec.Source]bool{}
			write(queueWatcher{tx, unsent})
			maps.DeleteFunc(unsent, func(source runspec.Source, _ bool) bool { return tried[source] || s.isThere(source) })
			if len(unsent) > 0 {
				callOff()
			}
		})
		callOff()
		if err == nil || len(unsent) == 0 {
			return err
		}
		for source := range unsent {
			// A run on a commit that is nowhere fails, and says so.
			if err := s.send(ctx, source, ""); err != nil && !errors.Is(err, git.ErrNoSuchCommit) {
				return fmt.Errorf("storing the commit %.7s for the workers: %w", source.Commit, err)
			}
			tried[source] = true
		}
	}
}

func (s *sources) isThere(source runspec.Source) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.seen[source]) < sourceTrust
}

func (s *sources) send(ctx context.Context, source runspec.Source, owner string) error {
	mirror, err := s.mirrors.open(ctx, source.Repo)
	if err == nil {
		err = s.shared.Publish(ctx, source.Repo, mirror, owner, source.Commit)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.seen, func(_ runspec.Source, at time.Time) bool { return time.Since(at) > sourceTrust })
	s.seen[source] = time.Now()
	return nil
}

// keep holds on to commits for a finished pull request, or for none lets go of those that it had.
func (s *sources) keep(ctx context.Context, pull vcs.PullID, commits []string) (err error) {
	repo, owner := pull.Repo.String(), strconv.Itoa(pull.Number)
	if len(commits) == 0 {
		return s.shared.Release(ctx, repo, owner)
	}
	for _, commit := range commits {
		err = errors.Join(err, s.send(ctx, runspec.Source{Repo: repo, Commit: commit}, owner))
	}
	return err
}

func (s *sources) prune(ctx context.Context) error {
	var inUse []runspec.Source
	err := s.View(ctx, func(tx store.Tx) {
		inUse = nil
		for _, id := range tx.ActiveRuns() {
			run, _ := tx.Run(id)
			inUse = append(inUse, run.Spec.Source)
		}
		for _, id := range tx.ActivePulls() {
			pull := tx.Pull(id)
			for _, commit := range append(appliedCommits(pull), pull.Source.Commit, pull.Source.Before, pull.PlanRound.Commit, pull.ApplyRound.Commit) {
				inUse = append(inUse, runspec.Source{Repo: id.Repo.String(), Commit: commit})
			}
		}
	})
	if err != nil {
		return err
	}
	return s.shared.Prune(ctx, time.Now().Add(-sourceLife), inUse)
}
