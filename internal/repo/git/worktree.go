package git

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/internal/repo/lfs"
)

// maxLocalObject is the most that discovery reads of any file.
const maxLocalObject = 16 << 20

// Complete is Fetcher.Complete for the snapshot's Tree or a commit of its
// checkout, from what the checkout holds and with no network. Large and binary
// LFS files that it holds stay pointers, since nothing would read their copies.
func (s *Snapshot) Complete(ctx context.Context, tree string) (string, error) {
	if refers, err := s.Repo.refersElsewhere(ctx, tree); err != nil || !refers {
		return tree, err
	}
	top := &localRepo{snapshot: s, checkout: s.Repo, current: tree == s.Tree}
	return s.Repo.complete(ctx, supplied{supplier: top, tree: tree}, math.MaxInt64)
}

// localRepo supplies what a checkout, or one of its submodules, refers to.
type localRepo struct {
	snapshot *Snapshot
	checkout *Repo
	// current is set for the work tree as it is, and not for a past commit.
	current bool
}

var errNotCheckedOut = unavailable("this checkout does not have it; run git submodule update --init --recursive")

func (l *localRepo) submodule(ctx context.Context, wanted submodule) (supplied, error) {
	dir := filepath.Join(l.checkout.dir, wanted.path)
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err != nil {
		return supplied{}, errNotCheckedOut
	}
	checkout, err := Open(ctx, dir)
	if errors.Is(err, ErrNoCheckout) {
		return supplied{}, errNotCheckedOut
	} else if err != nil {
		return supplied{}, err
	}
	inner, err := checkout.Snapshot(ctx)
	if err != nil {
		return supplied{}, err
	}
	if err := l.snapshot.borrow(inner); err != nil {
		return supplied{}, err
	}
	found := supplied{supplier: &localRepo{snapshot: l.snapshot, checkout: checkout, current: l.current}, tree: inner.Tree}
	if l.current {
		return found, nil
	}
	if found.tree, err = checkout.Resolve(ctx, wanted.commit); errors.Is(err, ErrNoSuchCommit) {
		return supplied{}, unavailable("this checkout does not have its commit %.12s; run git fetch in it", wanted.commit)
	}
	return found, err
}

// borrow lets the snapshot read another's objects, and closes that with it.
func (s *Snapshot) borrow(other *Snapshot) error {
	s.borrowed = append(s.borrowed, other)
	alternates, err := os.OpenFile(filepath.Join(s.scratch, "info", "alternates"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = alternates.WriteString(other.scratch + "\n")
	return errors.Join(err, alternates.Close())
}

func (l *localRepo) objects(ctx context.Context, _ settings, files []*lfsFile) error {
	gitDir, err := l.checkout.text(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return err
	}
	var found []*lfsFile
	var paths []string
	for _, file := range files {
		name := filepath.Join(l.checkout.dir, file.Path)
		start := firstBytes(name)
		if _, err := lfs.Parse(start); err == nil {
			file.problem = "this checkout has only its pointer; run git lfs install && git lfs pull"
			continue
		}
		if file.pointer.Size > maxLocalObject || bytes.IndexByte(start, 0) >= 0 {
			continue
		}
		oid := file.pointer.OID
		for _, candidate := range []string{name, filepath.Join(gitDir, "lfs", "objects", oid[:2], oid[2:4], oid)} {
			if holds(candidate, file.pointer) {
				found, paths = append(found, file), append(paths, candidate)
				break
			}
		}
	}
	ids, err := l.snapshot.Repo.hashFiles(ctx, paths, nil)
	for i, id := range ids {
		found[i].ID = id
	}
	return err
}

// firstBytes returns more than a pointer can have, or nothing of a file that cannot be read.
func firstBytes(name string) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, lfs.MaxPointerSize+1))
	return start
}

func holds(name string, object lfs.Pointer) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return object.Copy(io.Discard, file) == nil
}
