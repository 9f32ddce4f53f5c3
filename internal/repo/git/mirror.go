package git

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/retry"
)

// OpenMirror opens the bare repository in dir, and creates it if it is missing.
// Any number of Repos and processes may share one mirror.
func OpenMirror(ctx context.Context, dir string) (*Repo, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if !isMirror(dir) {
		if err := createMirror(ctx, dir); err != nil {
			return nil, fmt.Errorf("creating the mirror %s: %w", dir, err)
		}
	}
	return &Repo{
		dir:    dir,
		mirror: true,
		env:    []string{"GIT_DIR=" + dir},
		settings: []string{
			// Only Collect packs, since git would do so within a fetch.
			"gc.auto=0", "maintenance.auto=false",
			// Left loose, unreachable objects would have the mirror packed again and again.
			"gc.cruftPacks=true",
			"core.fsync=objects,reference",
			// git holds smaller blobs in memory to compare them, and LFS objects are blobs here.
			"core.bigFileThreshold=64m",
		},
		stallLimit: time.Minute,
		contended:  make(chan struct{}),
		unpruned:   new(atomic.Bool),
	}, nil
}

func isMirror(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "HEAD"))
	return err == nil
}

func createMirror(ctx context.Context, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".new-mirror-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := initBare(ctx, draft); err != nil {
		return err
	}
	// Unlike os.Rename, the system call replaces an empty directory. It fails
	// when another caller was quicker.
	if err := syscall.Rename(draft, dir); err != nil && !isMirror(dir) {
		return err
	}
	return nil
}

func initBare(ctx context.Context, dir string) error {
	_, err := (&Repo{dir: dir}).text(ctx, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
	return err
}

// Keep protects commit from garbage collection until Forget is called for
// owner. An owner may keep many commits.
func (r *Repo) Keep(ctx context.Context, owner, commit string) error {
	id, err := r.Resolve(ctx, commit)
	if err != nil {
		return err
	}
	return r.writeRefs(ctx, func(lock *os.File) error {
		_, err := r.run(ctx, invocation{args: []string{"update-ref", keptRefs(owner) + id, id}, lock: lock})
		return err
	})
}

// Forget drops what Keep did for owner, if anything.
func (r *Repo) Forget(ctx context.Context, owner string) error {
	return r.writeRefs(ctx, func(lock *os.File) error { return r.forget(ctx, owner, lock) })
}

func (r *Repo) forget(ctx context.Context, owner string, lock *os.File) error {
	deletions, err := r.text(ctx, "for-each-ref", "--format=delete %(refname)", keptRefs(owner))
	if err != nil || deletions == "" {
		return err
	}
	if _, err := r.run(ctx, invocation{args: []string{"update-ref", "--stdin"}, stdin: deletions + "\n", lock: lock}); err != nil {
		return err
	}
	// git may leave the empty directory, and every later write would walk through it.
	_ = os.Remove(filepath.Join(r.dir, keptRefs(owner)))
	return nil
}

const keptPrefix = "refs/sluice/kept/owner-"

func keptRefs(owner string) string {
	return keptPrefix + hex.EncodeToString([]byte(owner)) + "/"
}

// writeRefs runs write as the mirror's only writer.
func (r *Repo) writeRefs(ctx context.Context, write func(lock *os.File) error) error {
	if !r.mirror {
		return fmt.Errorf("%s is a checkout, whose refs Sluice does not change", r.dir)
	}
	lock, err := os.OpenFile(filepath.Join(r.dir, "sluice-writer"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := r.acquire(ctx, lock); err != nil {
		return fmt.Errorf("waiting to write to the mirror: %w", err)
	}
	if err := r.removeLeftovers(); err != nil {
		return fmt.Errorf("removing what an earlier git has left: %w", err)
	}
	if err = write(lock); err != nil {
		// Half a pack may be what fills the disk. The next writer reports a failure.
		_ = r.removeLeftovers()
	}
	return err
}

// acquire polls, because a blocking flock cannot be cancelled.
func (r *Repo) acquire(ctx context.Context, lock *os.File) error {
	return retry.Policy{First: 10 * time.Millisecond}.Do(ctx, lockIsBusy, func() error {
		select {
		case r.contended <- struct{}{}:
		default:
		}
		return tryLock(lock)
	})
}

func tryLock(file *os.File) error {
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

func lockIsBusy(err error) bool {
	return errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR)
}

// removeLeftovers needs the write lock. Every git that writes refs or packs holds it,
// except repack's, so a lock file or a draft that is there now was left by one that has failed.
func (r *Repo) removeLeftovers() error {
	objects := filepath.Join(r.dir, "objects")
	return filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && filepath.Dir(path) == objects && entry.Name() != "info" && entry.Name() != "pack",
			path == objects && r.isRepacking(),
			path == filepath.Join(r.dir, fetchedDir):
			return fs.SkipDir
		case !entry.IsDir() && leftover.MatchString(entry.Name()):
			return os.Remove(path)
		}
		return nil
	})
}

var leftover = regexp.MustCompile(`\.(lock|keep)$|^packed-refs\.new$|^tmp_|^\.tmp-`)
