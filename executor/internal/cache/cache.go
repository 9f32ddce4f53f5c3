// Package cache keeps what runs share: engines, providers, schemas, modules and
// source trees. An entry is a directory that appears whole, by a rename, is
// never changed, and is not evicted while a working directory has it in use.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/wipe"
)

// Cache is one run's view of the shared stores, which other processes use too.
type Cache struct {
	dataDir string
	// uses is the directory of marks that keep entries for this run.
	uses string
}

// For returns the cache as seen by the run that owns workDir. What that run uses
// stays for as long as workDir does, and so until its plan is applied.
func For(dataDir, workDir string) *Cache {
	return &Cache{dataDir: dataDir, uses: filepath.Join(workDir, usesDir)}
}

const usesDir = "uses"

// record is the cache's note of an entry. Its file's time is that of the last use.
type record struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Shape is a hash of the files' names, sizes and times, which shows damage
	// without reading a gigabyte.
	Shape string `json:"shape"`
	// Modes is a hash of the files' modes, which Landlock lets any run change. Older records lack it.
	Modes string `json:"modes,omitempty"`
}

func idOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

func books(dataDir string, parts ...string) string {
	return filepath.Join(append([]string{dataDir, "cache"}, parts...)...)
}

func (c *Cache) recordPath(name string) string { return books(c.dataDir, "records", idOf(name)) }

// Path is where an entry is, or would be. A name is a path within the data directory.
func (c *Cache) Path(name string) string { return filepath.Join(c.dataDir, name) }

// Use keeps an entry from eviction, and reports whether it is there and
// undamaged. It never waits for an entry that is being made. A directory that
// an operator put at an entry's place counts as whole, and is never evicted.
func (c *Cache) Use(ctx context.Context, name string) (bool, error) {
	if !filepath.IsLocal(name) {
		return false, fmt.Errorf("%q cannot name an entry of the cache", name)
	}
	if err := os.MkdirAll(c.uses, 0o700); err != nil {
		return false, err
	}
	// Eviction reads the marks and removes entries under the same lock.
	lock, err := lockBooks(ctx, c.dataDir, "eviction")
	if err != nil {
		return false, err
	}
	err = os.WriteFile(filepath.Join(c.uses, idOf(name)), nil, 0o600)
	lock.Release()
	if err != nil || !disk.Exists(c.Path(name)) {
		return false, err
	}
	known, err := disk.ReadJSON[record](c.recordPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil
	}
	found, measureErr := measure(c.Path(name))
	if whole := err == nil && measureErr == nil && found.Shape == known.Shape && (known.Modes == "" || found.Modes == known.Modes); !whole {
		return false, nil
	}
	now := time.Now()
	return true, os.Chtimes(c.recordPath(name), now, now)
}

// Lock serializes the making of an entry, across goroutines and processes.
func (c *Cache) Lock(ctx context.Context, name string) (*disk.Lock, error) {
	return lockBooks(ctx, c.dataDir, idOf(name))
}

func lockBooks(ctx context.Context, dataDir, id string) (*disk.Lock, error) {
	return sandbox.FromOutside(func() (*disk.Lock, error) {
		if err := os.MkdirAll(books(dataDir, "locks"), 0o700); err != nil {
			return nil, err
		}
		return disk.AwaitLock(ctx, books(dataDir, "locks", id))
	})
}

// Get is Use, and has build fill an empty directory if the entry is missing or
// damaged. However many ask at once, one builds and the others wait.
func (c *Cache) Get(ctx context.Context, name string, build func(dir string) error) (path string, err error) {
	defer func() { err = Explain(err) }()
	if found, err := c.Use(ctx, name); found || err != nil {
		return c.Path(name), err
	}
	lock, err := c.Lock(ctx, name)
	if err != nil {
		return "", err
	}
	defer lock.Release()
	if found, err := c.Use(ctx, name); found || err != nil {
		return c.Path(name), err
	}
	return c.Path(name), c.Put(name, build)
}

// Put makes or replaces an entry. The caller has called Use, and holds its Lock.
func (c *Cache) Put(name string, build func(dir string) error) error {
	return sandbox.Outside(func() error { return c.put(name, build) })
}

func (c *Cache) put(name string, build func(dir string) error) error {
	// The lock's holder owns this place, so what is there is from a killed process.
	staging := books(c.dataDir, "staging", idOf(name))
	if err := errors.Join(wipe.Dir(staging), os.MkdirAll(staging, 0o700)); err != nil {
		return err
	}
	defer func() { _ = wipe.Dir(staging) }()
	fresh := filepath.Join(staging, "new")
	if err := os.Mkdir(fresh, 0o700); err != nil {
		return err
	}
	if err := sandbox.Writing(staging, func() error { return build(fresh) }); err != nil {
		return err
	}
	made, err := measure(fresh)
	if err != nil {
		return err
	}
	made.Name = name
	if err := errors.Join(syncTree(fresh), disk.MakeDir(books(c.dataDir, "records")), disk.MakeDir(filepath.Dir(c.Path(name)))); err != nil {
		return err
	}
	// A run that has a damaged entry open keeps its files: none is rewritten.
	if err := os.Rename(c.Path(name), filepath.Join(staging, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The record comes first, or a crash would leave an entry that passes for the operator's.
	if err := disk.WriteJSON(c.recordPath(name), made); err != nil {
		return err
	}
	return os.Rename(fresh, c.Path(name))
}

// Explain puts a full disk into words.
func Explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("the disk of the data directory is full; free some space or lower --cache-limit: %w", err)
	}
	return err
}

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

func measure(dir string) (record, error) {
	var found record
	shape, modes := sha256.New(), sha256.New()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		fmt.Fprintln(modes, info.Mode()&(fs.ModeType|0o500))
		found.Bytes += info.Size()
		_, err = fmt.Fprintf(shape, "%q %d %d\n", strings.TrimPrefix(path, dir), info.Size(), info.ModTime().UnixNano())
		return err
	})
	found.Shape, found.Modes = hex.EncodeToString(shape.Sum(nil)), hex.EncodeToString(modes.Sum(nil))
	return found, err
}

// syncTree flushes the large files, which are the programs. A small file that
// a power cut loses shows in the entry's shape.
func syncTree(dir string) error {
	const large = 1 << 20
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, err := entry.Info()
		if err != nil || info.Size() < large {
			return err
		}
		return disk.Sync(path)
	})
}
