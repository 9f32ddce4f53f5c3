package cache

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

func TestOldTreesGoBelowTheLimitAndLeaveNoLockFiles(t *testing.T) {
	dataDir, old := t.TempDir(), time.Now().Add(-2*TreeLife)
	ended, running := For(dataDir, t.TempDir()), For(dataDir, filepath.Join(dataDir, "work"))
	for name, c := range map[string]*Cache{"trees/old": ended, "trees/new": ended, "trees/held": running, "modules/old": ended} {
		_, err := c.Get(t.Context(), name, func(string) error { return nil })
		if err == nil && name != "trees/new" {
			err = os.Chtimes(c.recordPath(name), old, old)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := ended.Get(t.Context(), "trees/stopped", func(string) error { return errors.New("stopped") }); err == nil {
		t.Fatal("a build that failed made an entry")
	}
	building, err := running.Lock(t.Context(), "trees/next")
	if err != nil {
		t.Fatal(err)
	}
	defer building.Release()

	if evicted, err := Evict(t.Context(), dataDir, "work", 1<<30); err != nil || !slices.Equal(evicted, []string{"trees/old"}) {
		t.Errorf("evicted %q, %v", evicted, err)
	}
	want := []string{books(dataDir, "locks", idOf("trees/next")), books(dataDir, "locks", "eviction")}
	if left, _ := filepath.Glob(books(dataDir, "locks", "*")); !slices.Equal(left, slices.Sorted(slices.Values(want))) {
		t.Errorf("the lock files are %q, want %q", left, want)
	}
}
