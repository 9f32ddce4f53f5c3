package vault

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
)

// partial marks a repository that is on its way in or out.
const partial = ".partial"

// Checkouts keeps a worker's copies of published commits, a bare repository each.
type Checkouts struct {
	vault *Vault
	dir   string

	mu sync.Mutex
	// busy has, for each repository that is being worked on, a channel that is closed afterwards.
	busy map[string]chan struct{}
}

// NewCheckouts takes dir, which need not exist, as its own.
func NewCheckouts(v *Vault, dir string) *Checkouts {
	return &Checkouts{vault: v, dir: dir, busy: map[string]chan struct{}{}}
}

// GitDir gives a repository that holds the source's commit, and downloads it if need be.
func (c *Checkouts) GitDir(ctx context.Context, source runspec.Source) (string, error) {
	if err := checkCommit(source.Commit); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%.8x-%s.git", sha256.Sum256([]byte(source.Repo)), source.Commit)
	path, err := filepath.Abs(filepath.Join(c.dir, name))
	if err != nil {
		return "", err
	}
	for other := c.take(name); other != nil; other = c.take(name) {
		select {
		case <-other:
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	defer c.release(name)
	if err = os.Chtimes(path, time.Time{}, time.Now()); errors.Is(err, fs.ErrNotExist) {
		err = c.download(ctx, source, path)
	}
	if err != nil {
		return "", err
	}
	return path, nil
}

func (c *Checkouts) download(ctx context.Context, source runspec.Source, path string) error {
	pack, err := c.vault.Open(ctx, packName(source))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("commit %.12s of %s is not in the database; comment plan again", source.Commit, source.Repo)
	} else if err != nil {
		return err
	}
	if err := os.RemoveAll(path + partial); err != nil {
		return err
	}
	defer os.RemoveAll(path + partial)
	if err := git.Unpack(ctx, path+partial, source.Commit, pack); err != nil {
		return fmt.Errorf("downloading commit %.12s: %w", source.Commit, err)
	}
	return os.Rename(path+partial, path)
}

// Evict removes the repositories that GitDir has not given for a while, and
// what a crash has left. Clones do not depend on them.
func (c *Checkouts) Evict(unusedFor time.Duration) error {
	entries, err := os.ReadDir(c.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := strings.TrimSuffix(entry.Name(), partial); c.take(name) == nil {
			err = errors.Join(err, evict(filepath.Join(c.dir, name), unusedFor))
			c.release(name)
		}
	}
	return err
}

func evict(path string, unusedFor time.Duration) error {
	if err := os.RemoveAll(path + partial); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || time.Since(info.ModTime()) < unusedFor {
		return err
	}
	if err := os.Rename(path, path+partial); err != nil {
		return err
	}
	return os.RemoveAll(path + partial)
}

// take gives nil if the caller has the repository until release, or else what to wait for.
func (c *Checkouts) take(name string) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	other := c.busy[name]
	if other == nil {
		c.busy[name] = make(chan struct{})
	}
	return other
}

func (c *Checkouts) release(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.busy[name])
	delete(c.busy, name)
}
