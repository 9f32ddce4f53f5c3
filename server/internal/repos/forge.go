package repos

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/vcs"
)

// A repository's default branch and visibility seldom change, and every
// decision needs them.
const repoInfoLife = time.Minute

// Forge spares a vcs.Forge the calls whose answers hardly change.
type Forge struct {
	vcs.Forge

	mu    sync.Mutex
	self  string
	repos map[vcs.Repo]datedInfo
}

type datedInfo struct {
	vcs.RepoInfo
	read time.Time
}

// NewForge wraps an adapter.
func NewForge(f vcs.Forge) *Forge { return &Forge{Forge: f, repos: map[vcs.Repo]datedInfo{}} }

// Self implements vcs.Forge.
func (f *Forge) Self(ctx context.Context) (string, error) {
	f.mu.Lock()
	self := f.self
	f.mu.Unlock()
	if self != "" {
		return self, nil
	}
	self, err := f.Forge.Self(ctx)
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.self = self
	return self, nil
}

// Repo implements vcs.Forge.
func (f *Forge) Repo(ctx context.Context, repo vcs.Repo) (vcs.RepoInfo, error) {
	f.mu.Lock()
	known := f.repos[repo]
	f.mu.Unlock()
	if time.Since(known.read) < repoInfoLife {
		return known.RepoInfo, nil
	}
	info, err := f.Forge.Repo(ctx, repo)
	if err != nil {
		return info, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.repos[repo] = datedInfo{info, time.Now()}
	return info, nil
}
