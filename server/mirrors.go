package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

const (
	// packInterval is long, since a repository's fetches wait while its mirror is packed.
	packInterval = 24 * time.Hour
	// objectGrace is git's own default. It spares the commits that are read and not kept, or not yet.
	objectGrace = 14 * 24 * time.Hour
)

// mirrors keeps one bare clone of each repository.
type mirrors struct {
	dir string

	mu     sync.Mutex
	opened map[string]*git.Repo
	// fetcher is there once a mirror is open.
	fetcher *git.Fetcher
}

func (m *mirrors) open(ctx context.Context, repo string) (*git.Repo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if mirror := m.opened[repo]; mirror != nil {
		return mirror, nil
	}
	mirror, err := git.OpenMirror(ctx, filepath.Join(m.dir, url.QueryEscape(repo)+".git"))
	if err != nil {
		return nil, err
	}
	if m.opened == nil {
		m.opened, m.fetcher = map[string]*git.Repo{}, git.NewFetcher()
	}
	m.opened[repo] = mirror
	return mirror, nil
}

func (m *mirrors) gitDir(ctx context.Context, source runspec.Source) (string, error) {
	mirror, err := m.open(ctx, source.Repo)
	if err != nil {
		return "", err
	}
	return mirror.Dir(), nil
}

// packMirrors also lets go of the commits that a crash or a full disk kept forgetCommits from forgetting.
func (s *Server) packMirrors(ctx context.Context) error {
	s.mirrors.mu.Lock()
	opened := maps.Clone(s.mirrors.opened)
	s.mirrors.mu.Unlock()
	var errs []error
	for repo, mirror := range opened {
		err := mirror.Collect(ctx, time.Now().Add(-objectGrace), func(owner string) bool {
			number, err := strconv.Atoi(owner)
			return err == nil && s.needsNoCommits(ctx, vcs.PullID{Repo: vcs.ParseRepo(repo), Number: number})
		})
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", repo, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Server) needsNoCommits(ctx context.Context, id vcs.PullID) (through bool) {
	err := s.store.View(ctx, func(tx store.Tx) {
		// A record with no state has been pruned, unless its first event is being decided.
		pull := tx.Pull(id)
		through = (pull.Finished || pull.State == "") && !appliedUnmerged(pull) && len(tx.Inbox(id, 1)) == 0
	})
	return through && err == nil
}
