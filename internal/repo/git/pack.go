package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Pack writes a pack of a commit with its whole tree and no history, or returns ErrNoSuchCommit.
func (r *Repo) Pack(ctx context.Context, commit string, w io.Writer) error {
	id, err := r.Resolve(ctx, commit)
	if err != nil {
		return err
	}
	_, err = r.run(ctx, invocation{
		args:   []string{"pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"},
		stdin:  "--shallow " + id + "\n" + id + "\n",
		output: w,
	})
	return err
}

// Unpack makes a shallow bare repository in a new directory, of what Pack wrote
// for the commit with this full id. It is on disk when Unpack returns. git copies
// from a shallow repository even for clone --shared, so clones outlast it.
func Unpack(ctx context.Context, dir, commit string, pack io.Reader) error {
	if err := checkRevisions(commit); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := initBare(ctx, dir); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "shallow"), []byte(commit+"\n"), 0o600); err != nil {
		return err
	}
	r := &Repo{dir: dir, env: []string{"GIT_DIR=."}}
	input := &watchedReader{Reader: pack}
	if _, err := r.run(ctx, invocation{args: []string{"index-pack", "--stdin"}, input: input}); err != nil {
		return cmp.Or(input.err, err)
	}
	// A clone of a shallow repository gets only what a branch leads to.
	if _, err := r.text(ctx, "update-ref", "HEAD", commit); err != nil {
		return err
	}
	return syncTree(dir)
}

// watchedReader keeps the cause of what git can only call an early end.
type watchedReader struct {
	io.Reader
	err error
}

func (w *watchedReader) Read(into []byte) (int, error) {
	n, err := w.Reader.Read(into)
	if !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func syncTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	})
}
