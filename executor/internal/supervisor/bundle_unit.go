package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/executor/internal/bundle"
	"github.com/sluice/sluice/executor/internal/failure"
)

// rewrittenDir keeps the files of a unit's source that its plan has changed. In a
// new checkout Terragrunt takes a local source for changed, and copies it over them.
const rewrittenDir = "rewritten"

// sourceCopy is a unit's local source, and Terragrunt's copy of it, from the working directory.
type sourceCopy struct {
	work             *os.Root
	source, download string
}

func (c sourceCopy) isAsInSource(name string) bool {
	return bundle.SameFile(filepath.Join(c.work.Name(), c.download, name), filepath.Join(c.work.Name(), c.source, name))
}

// eachInCopy visits the files under the directory that top picks, if the plan is a carried one of a unit with a local source.
func (r *run) eachInCopy(top func(sourceCopy) string, visit func(c sourceCopy, name string) error) error {
	if r.carried == nil || r.carried.Download == nil || r.carried.Download.Source == "" {
		return nil
	}
	work, err := os.OpenRoot(r.planDir.Work())
	if err != nil {
		return err
	}
	defer work.Close()
	root, download := r.planDir.Checkout(), r.carried.Download
	c := sourceCopy{work: work, source: path.Join(filepath.Base(root), download.Source), download: strings.TrimPrefix(download.Dir(root), work.Name()+"/")}
	return fs.WalkDir(work.FS(), top(c), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return visit(c, strings.TrimPrefix(name, top(c)+"/"))
	})
}

func (r *run) setAsideRewritten() error {
	aside := filepath.Join(r.planDir.Work(), rewrittenDir)
	if err := errors.Join(os.RemoveAll(aside), os.Mkdir(aside, 0o700)); err != nil {
		return err
	}
	return r.eachInCopy(func(c sourceCopy) string { return c.download }, func(c sourceCopy, name string) error {
		if _, err := c.work.Lstat(path.Join(c.source, name)); err != nil || c.isAsInSource(name) {
			return nil //nolint:nilerr // Terragrunt leaves alone what the source lacks.
		}
		return copyWithin(c.work, path.Join(c.download, name), path.Join(rewrittenDir, name))
	})
}

// restoreRewritten undoes Terragrunt's copying, and leaves what it has generated and what hooks have written.
func (r *run) restoreRewritten() error {
	err := r.eachInCopy(func(sourceCopy) string { return rewrittenDir }, func(c sourceCopy, name string) error {
		if !c.isAsInSource(name) {
			return nil
		}
		return copyWithin(c.work, path.Join(rewrittenDir, name), path.Join(c.download, name))
	})
	if err != nil {
		return failure.Wrap(err, "cannot restore the files that the plan wrote")
	}
	return nil
}

func copyWithin(root *os.Root, from, to string) error {
	source, err := root.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err := errors.Join(err, root.MkdirAll(path.Dir(to), 0o700), root.RemoveAll(to)); err != nil {
		return err
	}
	target, err := root.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Close())
}
