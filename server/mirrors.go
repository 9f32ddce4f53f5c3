package server

import (
	"context"
	"net/url"
	"path/filepath"
	"sync"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/git"
)

// mirrors keeps one bare clone of each repository.
type mirrors struct {
	dir string

	mu     sync.Mutex
	opened map[string]*git.Repo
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
		m.opened = map[string]*git.Repo{}
	}
	m.opened[repo] = mirror
	return mirror, nil
}

func (m *mirrors) gitDir(ctx context.Context, source executor.Source) (string, error) {
	mirror, err := m.open(ctx, source.Repo)
	if err != nil {
		return "", err
	}
	return mirror.Dir(), nil
}
