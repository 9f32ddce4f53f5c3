package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/testtools"
)

func TestANewDirectoryIsStampedOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	if err := errors.Join(Check(dir), Prepare(dir)); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(filepath.Join(dir, "format")); string(text) != fmt.Sprintln(Format) || len(entries) != 1 {
		t.Errorf("the format is %q, among %v", text, entries)
	}
	defer testtools.Watch(t, dir)()
	if err := Prepare(dir); err != nil {
		t.Error(err)
	}
}

func TestAnotherFormatIsRefusedUntouched(t *testing.T) {
	for text, want := range map[string]string{fmt.Sprintln(Format + 1): fmt.Sprintf("format %d, which is newer", Format+1), "99\r\n": "format 99", "": "damaged", "0": "damaged", "ext4": "not Sluice's"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, FormatFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		untouched := testtools.Watch(t, dir)
		for _, err := range []error{Check(dir), Prepare(dir)} {
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrNewer) != strings.HasPrefix(want, "format") {
				t.Errorf("%q: want %q, got %v", text, want, err)
			}
		}
		untouched()
	}
}
