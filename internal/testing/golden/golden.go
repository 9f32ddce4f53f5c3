// Package golden pins, for tests, the names that users and stored data depend on.
package golden

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Pin compares lines, in any order, with testdata/NAME.golden.
func Pin(t *testing.T, name string, lines []string) {
	t.Helper()
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	path := filepath.Join("testdata", name+".golden")
	if *update {
		if err := errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	pinned := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	if gone := without(pinned, lines); gone != "" {
		t.Errorf("%s has what is gone or changed, which breaks a promise of docs/compatibility.md:\n%s", path, gone)
	}
	if added := without(lines, pinned); added != "" {
		t.Errorf("%s lacks what is new; pin it with \"make golden\":\n%s", path, added)
	}
}

func without(lines, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
