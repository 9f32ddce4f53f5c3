package blob

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/runspec"
)

const repo = "example.com/acme/infra"

func commits(t *testing.T, count int) (mirror *git.Repo, sources []runspec.Source) {
	t.Helper()
	c := gittest.New(t)
	for i := range count {
		sources = append(sources, runspec.Source{Repo: repo, Commit: c.Commit(gittest.Files{"main.tf": strings.Repeat("#", i)})})
	}
	mirror, err := git.Open(t.Context(), c.Dir)
	check(t, err)
	return mirror, sources
}

func TestPruneSparesWhatIsOwnedRecentOrInUse(t *testing.T) {
	v, ctx := newStore(t), t.Context()
	s, later := NewSources(v), time.Now().Add(time.Hour)
	mirror, sources := commits(t, 3)
	shared, running, idle := sources[0], sources[1], sources[2]
	expect := func(kept ...runspec.Source) {
		t.Helper()
		names, err := v.List(ctx, "sources")
		for _, source := range sources {
			if err != nil || slices.Contains(names, packName(source)) != slices.Contains(kept, source) {
				t.Fatalf("the store holds %q, %v; want %v", names, err, kept)
			}
		}
	}
	check(t, errors.Join(
		s.Publish(ctx, repo, mirror, "1", shared.Commit), s.Publish(ctx, repo, mirror, "", running.Commit), s.Publish(ctx, repo, mirror, "1", idle.Commit),
		s.Publish(ctx, repo, nil, "2", shared.Commit), s.Publish(ctx, repo, nil, "2", shared.Commit),
		s.Release(ctx, repo, "1"), s.Release(ctx, "example.com/acme/other", "2"), s.Prune(ctx, time.Now().Add(-time.Hour), nil)))
	expect(sources...)
	check(t, s.Prune(ctx, later, []runspec.Source{running}))
	expect(shared, running)
	check(t, errors.Join(s.Release(ctx, repo, "2"), s.Prune(ctx, later, nil)))
	expect()
	if err := s.Publish(ctx, repo, mirror, "1", strings.Repeat("a", 40)); !errors.Is(err, git.ErrNoSuchCommit) {
		t.Errorf("a commit that the mirror lacks gave %v", err)
	}

	for range 5 {
		var group errgroup.Group
		group.Go(func() error { return s.Prune(ctx, later, nil) })
		for range 2 {
			group.Go(func() error { return s.Publish(ctx, repo, mirror, "1", shared.Commit) })
		}
		check(t, group.Wait())
		expect(shared)
		check(t, s.Release(ctx, repo, "1"))
	}
}

func TestACommitIsDownloadedOnceAndWhole(t *testing.T) {
	v, ctx, dir := newStore(t), t.Context(), filepath.Join(t.TempDir(), "sources")
	c := NewCheckouts(v, dir)
	mirror, sources := commits(t, 2)
	source := sources[1]
	expectLeft := func(want int) {
		t.Helper()
		if entries, _ := os.ReadDir(dir); len(entries) != want {
			t.Fatalf("the directory holds %v", entries)
		}
	}
	check(t, c.Evict(0))
	if _, err := c.GitDir(ctx, source); err == nil || !strings.HasSuffix(err.Error(), "is not in the database; comment plan again") {
		t.Errorf("an unpublished commit gave %v", err)
	}
	check(t, NewSources(v).Publish(ctx, repo, mirror, "", source.Commit))

	before, paths := v.db.Stat().AcquireCount(), make([]string, 4)
	var group errgroup.Group
	for i := range paths {
		group.Go(func() (err error) { paths[i], err = c.GitDir(ctx, source); return err })
	}
	check(t, group.Wait())
	if queries := v.db.Stat().AcquireCount() - before; queries != 2 || len(slices.Compact(paths)) != 1 {
		t.Errorf("%d queries, and not one to open and one to read, gave %q", queries, paths)
	}
	local, err := git.OpenMirror(ctx, paths[0])
	check(t, err)
	if files, err := local.Files(ctx, source.Commit); err != nil || len(files) != 1 || files[0].Size != 1 {
		t.Errorf("the commit holds %v, %v", files, err)
	}

	check(t, os.Chtimes(paths[0], time.Time{}, time.Now().Add(-2*time.Hour)))
	_, err = c.GitDir(ctx, source)
	check(t, errors.Join(err, os.Mkdir(filepath.Join(dir, "crashed.git"+partial), 0o700), c.Evict(time.Hour)))
	expectLeft(1)
	check(t, errors.Join(os.Chtimes(paths[0], time.Time{}, time.Now().Add(-2*time.Hour)), c.Evict(time.Hour)))
	expectLeft(0)

	_, err = v.db.Exec(ctx, `DELETE FROM file_chunks`)
	check(t, err)
	if _, err := c.GitDir(ctx, source); !errors.Is(err, errDamaged) {
		t.Errorf("a damaged pack gave %v", err)
	}
	expectLeft(0)
}
