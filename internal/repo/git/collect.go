package git

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// errYielded ends the removal of old objects, for a writer that wants the mirror.
var errYielded = errors.New("another writer wants the mirror")

// Collect drops what Keep did for the owners that are through, and packs the
// mirror if it has changed. Objects that nothing leads to go if they were last
// written before a time, which must spare those that a caller has yet to Keep.
// Fetch and Keep wait only while through is asked, so neither can outdate it.
func (r *Repo) Collect(ctx context.Context, before time.Time, through func(owner string) bool) error {
	if err := r.writeRefs(ctx, func(lock *os.File) error { return r.forgetUnused(ctx, before, through, lock) }); err != nil {
		return err
	}
	if r.countFiles("objects/??/*") == 0 && !r.Fragmented() && !r.unpruned.Load() {
		return nil
	}
	r.unpruned.Store(true)
	if err := r.repack(ctx); err != nil {
		return err
	}
	return r.prune(ctx, before)
}

// Fragmented reports whether the mirror is past the limits at which git would pack it by itself.
func (r *Repo) Fragmented() bool {
	const maxLoose, maxPacks = 6700, 50
	return r.countFiles("objects/17/*")*256 > maxLoose || r.countFiles("objects/pack/pack-*.pack") > maxPacks
}

func (r *Repo) countFiles(pattern string) int {
	found, _ := fs.Glob(os.DirFS(r.dir), pattern) // It fails only for a bad pattern.
	return len(found)
}

func (r *Repo) forgetUnused(ctx context.Context, before time.Time, through func(owner string) bool, lock *os.File) error {
	owners, err := r.owners(ctx)
	if err != nil {
		return err
	}
	for _, owner := range owners {
		if through(owner) {
			if err := r.forget(ctx, owner, lock); err != nil {
				return err
			}
		}
	}
	return r.forgetFetched(before)
}

// repack does the slow part of packing. It drops no object, and so is safe beside any writer.
func (r *Repo) repack(ctx context.Context) error {
	packing, err := os.Open(filepath.Join(r.dir, "objects"))
	if err != nil {
		return err
	}
	defer packing.Close()
	// Taken as a writer, so that none is in the midst of removing leftovers.
	err = r.writeRefs(ctx, func(*os.File) error { return tryLock(packing) })
	if lockIsBusy(err) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = r.run(ctx, invocation{args: []string{"repack", "-d", "-q", "--cruft"}, lock: packing})
	return err
}

// isRepacking needs the write lock.
func (r *Repo) isRepacking() bool {
	packing, err := os.Open(filepath.Join(r.dir, "objects"))
	if err != nil {
		return false
	}
	defer packing.Close()
	err = tryLock(packing)
	// A git that is being started has a copy of the descriptor, so closing it would not be enough.
	_ = syscall.Flock(int(packing.Fd()), syscall.LOCK_UN)
	return lockIsBusy(err)
}

// prune removes old objects. A fetch could come to need one meanwhile, so it is
// the only writer, but it gives way to any other, and is left to the next Collect.
func (r *Repo) prune(ctx context.Context, before time.Time) error {
	err := r.writeRefs(ctx, func(lock *os.File) error {
		if r.isRepacking() {
			return nil
		}
		ctx, yield := context.WithCancelCause(ctx)
		defer yield(nil)
		go func() {
			select {
			case <-r.contended:
				yield(errYielded)
			case <-ctx.Done():
			}
		}()
		// --force overrides the note of a gc that was killed.
		_, err := r.run(ctx, invocation{args: []string{"gc", "--quiet", "--force", "--prune=" + before.UTC().Format(time.RFC3339)}, lock: lock})
		r.unpruned.Store(err != nil)
		return err
	})
	if errors.Is(err, errYielded) {
		return nil
	}
	return err
}

func (r *Repo) owners(ctx context.Context) ([]string, error) {
	refs, err := r.text(ctx, "for-each-ref", "--format=%(refname)", keptPrefix+"*/*")
	var owners []string
	for ref := range strings.FieldsSeq(refs) {
		name, _, _ := strings.Cut(strings.TrimPrefix(ref, keptPrefix), "/")
		if owner, err := hex.DecodeString(name); err == nil {
			owners = append(owners, string(owner))
		}
	}
	return slices.Compact(owners), err
}
