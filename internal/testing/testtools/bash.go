package testtools

import (
	"os"
	"path/filepath"
	"testing"
)

// BashCompletion returns the path of the library that bash's completions are written for.
func BashCompletion(t testing.TB) string {
	t.Helper()
	for _, prefix := range []string{filepath.Join(Root(), ".tools", "bash"), "/usr"} {
		path := filepath.Join(prefix, "share", "bash-completion", "bash_completion")
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	Missing(t, "bash-completion")
	return ""
}
