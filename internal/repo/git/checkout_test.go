package git

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/repo/git/gittest"
)

func readAll(t *testing.T, dir string) gittest.Files {
	t.Helper()
	files := gittest.Files{}
	equal(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(must(os.ReadFile(path))(t))
		}
		return err
	}), nil)
	return files
}

func TestSnapshotSeesTheWorkTreeAndChangesNothing(t *testing.T) {
	home := t.TempDir()
	gittest.Write(t, home, gittest.Files{".gitconfig": "[core]\nexcludesFile = ~/ignored\n", "ignored": "*.swp\n"})
	t.Setenv("HOME", home)
	c := gittest.New(t)
	c.Commit(gittest.Files{"edited": "1", "deleted": "1", "tracked.log": "1", "was-file": "1", "was-dir/a": "1"})
	gittest.Write(t, c.Dir, gittest.Files{"staged": "1"})
	c.Git("add", "staged")
	c.Git("init", "--quiet", "nested")
	gittest.Write(t, c.Dir, gittest.Files{"deleted": gittest.Deleted, "was-file": gittest.Deleted, "was-dir": gittest.Deleted})
	gittest.Write(t, c.Dir, gittest.Files{
		"edited": "2", "sub/new": "3", "was-file/a": "4", "was-dir": "5", ".gitignore": "*.log",
		"new.log": "", "a.swp": "", "sub/.terraform/provider": "", "nested/a": "",
	})
	before := readAll(t, c.Dir)

	r := must(Open(t.Context(), filepath.Join(c.Dir, "sub")))(t)
	snapshot := must(r.Snapshot(t.Context()))(t)
	equal(t, contents(t, snapshot.Repo, snapshot.Tree), gittest.Files{
		".gitignore": "*.log", "edited": "2", "staged": "1", "sub/new": "3", "tracked.log": "1", "was-file/a": "4", "was-dir": "5",
	})
	equal(t, snapshot.Close(), nil)
	if err := r.Keep(t.Context(), "1", "HEAD"); err == nil {
		t.Error("Keep wrote to a checkout")
	}
	equal(t, readAll(t, c.Dir), before)
}

func TestSnapshotOfAPlainDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(dir))
	gittest.Write(t, dir, gittest.Files{"a/main.tf": "1", ".gitignore": "out", "out/main.tf": "2"})
	before := readAll(t, dir)
	if _, err := Open(t.Context(), dir); !errors.Is(err, ErrNoCheckout) {
		t.Errorf("Open gave %v", err)
	}
	snapshot := must(SnapshotDir(t.Context(), dir))(t)
	defer snapshot.Close()
	equal(t, contents(t, snapshot.Repo, snapshot.Tree), gittest.Files{"a/main.tf": "1", ".gitignore": "out"})
	equal(t, readAll(t, dir), before)
}
