package cache

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func forRun(dataDir, run string) *Cache { return For(dataDir, filepath.Join(dataDir, "runs", run)) }

func holding(text string) func(string) error {
	return func(dir string) error { return os.WriteFile(filepath.Join(dir, "file"), []byte(text), 0o600) }
}

func get(t *testing.T, c *Cache, name, text string) string {
	t.Helper()
	path, err := c.Get(t.Context(), name, holding(text))
	must(t, err)
	content, err := os.ReadFile(filepath.Join(path, "file"))
	must(t, err)
	return string(content)
}

func TestManyAskAndOneBuilds(t *testing.T) {
	dataDir := t.TempDir()
	var builds atomic.Int64
	var runs sync.WaitGroup
	for n := range 20 {
		runs.Go(func() {
			_, err := forRun(dataDir, fmt.Sprint(n)).Get(t.Context(), "things/a", func(dir string) error {
				builds.Add(1)
				return holding("a")(dir)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	if runs.Wait(); builds.Load() != 1 {
		t.Errorf("built %d times", builds.Load())
	}
}

func TestAFailedBuildLeavesNothingAndADamagedEntryIsMadeAgain(t *testing.T) {
	c := forRun(t.TempDir(), "1")
	_, err := c.Get(t.Context(), "things/a", func(dir string) error { return errors.Join(holding("half")(dir), syscall.ENOSPC) })
	if err == nil || !strings.Contains(err.Error(), "disk of the data directory is full") {
		t.Errorf("got %v", err)
	}
	if left, _ := filepath.Glob(filepath.Join(c.dataDir, "cache/staging/*")); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	got := get(t, c, "things/a", "whole") + " " + get(t, c, "things/a", "unwanted")
	must(t, os.Truncate(c.Path("things/a/file"), 2))
	if got += " " + get(t, c, "things/a", "mended"); got != "whole whole mended" {
		t.Error(got)
	}
}

func TestEvictionTakesTheOldestThatNobodyUses(t *testing.T) {
	dataDir := t.TempDir()
	ended, waiting := forRun(dataDir, "ended"), forRun(dataDir, "waiting")
	for age, name := range []string{"newest", "newer", "older", "in-use"} {
		get(t, ended, "things/"+name, "ten bytes.")
		if name == "in-use" {
			get(t, waiting, "things/"+name, "")
		}
		then := time.Now().Add(-time.Duration(age) * time.Hour)
		must(t, os.Chtimes(ended.recordPath("things/"+name), then, then))
	}
	must(t, os.MkdirAll(ended.Path("things/operators"), 0o700))
	must(t, os.MkdirAll(books(dataDir, "staging", "of-a-killed-process"), 0o700))
	must(t, os.RemoveAll(ended.Path("runs/ended")))

	evicted, err := Evict(t.Context(), dataDir, "runs/*", 20)
	must(t, err)
	left, _ := filepath.Glob(filepath.Join(dataDir, "things/*"))
	staged, _ := os.ReadDir(books(dataDir, "staging"))
	if !slices.Equal(evicted, []string{"things/older", "things/newer"}) || len(left) != 3 || len(staged) > 0 {
		t.Errorf("evicted %v, left %v and %v", evicted, left, staged)
	}
}
