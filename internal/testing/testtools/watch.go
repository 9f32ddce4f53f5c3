package testtools

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Watch notes all below dir. untouched fails the test if a name, content, mode or time of writing has changed since.
func Watch(t testing.TB, dir string) (untouched func()) {
	t.Helper()
	before := survey(t, os.DirFS(dir))
	return func() {
		t.Helper()
		if diff := cmp.Diff(before, survey(t, os.DirFS(dir))); diff != "" {
			t.Errorf("%s was changed:\n%s", dir, diff)
		}
	}
}

func survey(t testing.TB, dir fs.FS) (entries []string) {
	t.Helper()
	must(t, fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		must(t, err)
		info, err := entry.Info()
		must(t, err)
		var content []byte
		if info.Mode().IsRegular() {
			content, err = fs.ReadFile(dir, name)
		}
		entries = append(entries, fmt.Sprintf("%s %s %s %x", name, info.Mode(), info.ModTime(), sha256.Sum256(content)))
		return err
	}))
	return entries
}
