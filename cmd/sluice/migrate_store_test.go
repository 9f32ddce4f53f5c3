package main

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/blob"
	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/datadir"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/git/gittest"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/internal/store/postgres"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

func testMigrateStore(t *testing.T, db *database.DB) {
	ctx, dir, files := t.Context(), t.TempDir(), blob.New(db)
	migrate := []string{"migrate-store", "--data-dir", dir}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	update := func(write func(store.Tx)) {
		records, err := bolt.Open(filepath.Join(dir, datadir.Database))
		check(err)
		check(errors.Join(records.Update(ctx, write), records.Close()))
	}
	expectSaid(t, "^failed: .* has no sluice.db", migrate...)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Fatalf("the directory has gained %v", entries)
	}

	id, origin := vcs.PullID{Repo: vcs.ParseRepo("example.com/acme/infra"), Number: 7}, gittest.New(t)
	repo := id.Repo.String()
	before, planned, checked := origin.Commit(gittest.Files{"a": "1"}), origin.Commit(gittest.Files{"a": "2"}), origin.Commit(gittest.Files{"a": "3"})
	mirror, err := git.OpenMirror(ctx, filepath.Join(dir, "mirrors", url.QueryEscape(repo)+".git"))
	check(err)
	_, err = mirror.Fetch(ctx, vcs.Remote{URL: origin.Dir}, "refs/heads/main")
	check(err)
	carried := gittest.Files{
		keptState: `{"serial": 2}`, keptState + ".previous": `{"serial": 1}`, "backups/apply-1/errored.tfstate": "{}",
		"runs/apply-1/log": "Apply complete", "runs/apply-1/changes": "+ a", "runs/apply-1/progress": "",
	}
	gittest.Write(t, dir, carried)
	gittest.Write(t, dir, gittest.Files{filepath.Dir(keptState) + "/sluice.lock": "", "runs/apply-1/work/plan": "", "admin-token": "x"})
	unused := filepath.Join(filepath.Dir(filepath.Dir(keptState)), "unused")
	check(os.Mkdir(filepath.Join(dir, unused), 0o700))
	carried[unused+"/workspace"] = ""

	apply := store.Run{Spec: runspec.Spec{ID: "apply-1", Op: runspec.Apply}, Pull: id, Started: time.Now()}
	lock := locks.Lock{State: "s", Claims: []locks.Claim{{Pull: id}}, Apply: "apply-1", Interrupted: true}
	update(func(tx store.Tx) {
		tx.PutPull(&store.Pull{ID: id, Source: store.Source{Before: before, Commit: planned}, Stacks: []*store.Stack{{AppliedCommit: strings.Repeat("a", 40)}}})
		tx.PutRun(store.Run{Spec: runspec.Spec{ID: "queued-1", Op: runspec.Plan, Source: runspec.Source{Repo: repo, Commit: checked}}})
		tx.PutRun(apply)
	})
	running, err := bolt.Open(filepath.Join(dir, datadir.Database))
	check(err)
	expectSaid(t, "^failed: the server must be stopped.* in use", migrate...)
	check(running.Close())
	expectSaid(t, "^failed: .*apply-1 has started and has no result", migrate...)
	apply.Result = &runspec.Result{Outcome: runspec.Interrupted}
	update(func(tx store.Tx) { tx.PutRun(apply); tx.PutLock(lock) })
	expectSaid(t, "^failed: .*apply-1 .* was interrupted.*comment recover", migrate...)
	lock.EndApply(time.Now())
	update(func(tx store.Tx) { tx.PutLock(lock) })

	// An earlier attempt has left these two.
	gone := strings.Replace(keptState, "app", "gone", 1)
	check(errors.Join(files.Put(ctx, keptState, strings.NewReader("{}")), files.Put(ctx, gone, strings.NewReader("{}"))))
	expectSaid(t, "^failed: the database has "+gone, migrate...)
	check(files.Remove(ctx, gone))

	expectSaid(t, "kept states: 2 .*backups: 1 .*runs: 3 .*lacks commit a{12}.*runs: 3 copied.*Records.*Saved plans are not", migrate...)
	for name, content := range carried {
		if got := expectSaid(t, ".*", "files", "get", name); got != content {
			t.Errorf("%s holds %q", name, got)
		}
	}
	sources := []runspec.Source{{Repo: repo, Commit: before}, {Repo: repo, Commit: planned}, {Repo: repo, Commit: checked}}
	check(blob.NewSources(files).Prune(ctx, time.Now().Add(time.Hour), sources[2:]))
	for _, source := range sources {
		_, err := blob.NewCheckouts(files, t.TempDir()).GitDir(ctx, source)
		check(err)
	}
	var active []string
	var held []locks.Lock
	check(postgres.New(db, nil).View(ctx, func(tx store.Tx) { active, held = tx.ActiveRuns(), tx.HeldLocks() }))
	var queued []string
	check(db.QueryRow(ctx, `SELECT array_agg(args::text) FROM river_job`).Scan(&queued))
	if !slices.Equal(active, []string{"apply-1", "queued-1"}) || len(held) != 1 || len(queued) != 1 || !strings.Contains(queued[0], "queued-1") {
		t.Errorf("the database has the runs %q, the locks %v and the jobs %q", active, held, queued)
	}

	expectSaid(t, "^Wrote", "files", "put", keptState, fileWith(t, `{"serial": 3}`))
	expectSaid(t, "^failed: .*already has Sluice's records", migrate...)
	expectSaid(t, `^{"serial": 3}$`, "files", "get", keptState)
}
