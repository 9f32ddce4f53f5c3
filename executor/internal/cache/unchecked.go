package cache

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
)

// GetUnchecked is Get for an entry with too many files to look at on each use.
// The caller must have other grounds to trust an entry that is there.
func (c *Cache) GetUnchecked(ctx context.Context, name string, build func(dir string) error) (string, error) {
	if !filepath.IsLocal(name) || !disk.Exists(c.Path(name)) {
		return c.Get(ctx, name, build)
	}
	if err := os.MkdirAll(c.uses, 0o700); err != nil {
		return "", Explain(err)
	}
	lock, err := lockBooks(ctx, c.dataDir, "eviction")
	if err != nil {
		return "", Explain(err)
	}
	err = os.WriteFile(filepath.Join(c.uses, idOf(name)), nil, 0o600)
	lock.Release()
	if now := time.Now(); err != nil || !disk.Exists(c.Path(name)) || os.Chtimes(c.recordPath(name), now, now) != nil {
		return c.Get(ctx, name, build)
	}
	return c.Path(name), nil
}
