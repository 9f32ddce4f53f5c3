package retention

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/server/internal/repos"
	"github.com/sluice/sluice/server/internal/work"
	"github.com/sluice/sluice/vcs"
)

func TestPruningKeepsWhatIsStillNeeded(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, now := t.TempDir(), time.Now()
	db, err := bolt.Open(filepath.Join(dir, "sluice.db"))
	must(err)
	defer db.Close()
	log := slog.New(slog.DiscardHandler)
	files, err := executor.New(executor.Config{DataDir: dir, Supervisor: []string{"false"}, GitDir: new(repos.Mirrors).GitDir, Logger: log})
	must(err)
	pruner := &Pruner{Env: work.Env{Store: db, Log: log, Secrets: work.NewSecrets()}, Files: files}

	old, repo := now.Add(-48*time.Hour), vcs.Repo{Host: "forge.test", Path: "acme/infra"}
	open, finished := vcs.PullID{Repo: repo, Number: 1}, vcs.PullID{Repo: repo, Number: 2}
	kept := []string{"b-drift-found", "b-drift-last", "b-ended-lately", "b-failed", "b-journal", "b-locked", "b-newest", "b-plan", "b-recovery", "b-uncleaned", "c-new"}
	all := append([]string{"a-drift", "a-half-pruned", "a-of-finished"}, kept...)
	for i := range pruneBatch + 1 {
		all = append(all, fmt.Sprint("a-", i))
	}
	must(db.Update(t.Context(), func(tx store.Tx) {
		for _, id := range all {
			run := store.Run{Spec: runspec.Spec{ID: id, State: stack.StateID(id)}, Pull: open, Created: old, Ended: old, Cleaned: id != "b-uncleaned"}
			switch id {
			case "a-of-finished", "b-locked":
				run.Pull = finished
			case "a-drift", "b-drift-found", "b-drift-last":
				run.Pull, run.Drift, run.Spec.Stack.Name = vcs.PullID{Repo: repo}, &store.DriftCheck{}, "app"
			case "b-ended-lately":
				run.Ended = now
			case "c-new":
				run.Created, run.Ended = now, now
			}
			tx.PutRun(run)
			tx.AddDelivery(store.Delivery{At: old})
			if id != "a-half-pruned" {
				must(os.MkdirAll(filepath.Join(dir, "runs", id), 0o700))
			}
		}
		tx.PutKnownStack(store.KnownStack{Repo: repo, Name: "app", Drift: store.Drift{Run: "b-drift-last", Found: &store.FoundDrift{Run: "b-drift-found"}}})
		tx.AddDelivery(store.Delivery{At: now})
		tx.AddAudit(store.AuditEntry{At: old, Action: "apply"})
		tx.PutLock(locks.Lock{State: "b-locked", Apply: "b-locked"})
		tx.PutPull(&store.Pull{ID: finished, Finished: true, Stacks: []*store.Stack{{Run: "a-of-finished"}}})
		tx.PutPull(&store.Pull{ID: open, Stacks: []*store.Stack{{Run: "b-newest", FailedApply: "b-failed", Recovery: "b-recovery", Plan: &store.Plan{Run: "b-plan"}}}})
	}))
	must(os.WriteFile(filepath.Join(dir, "runs", "b-journal", "journal"), nil, 0o600))

	must(pruner.prune(t.Context(), now.Add(-time.Hour)))

	var records, dirs []string
	must(db.View(t.Context(), func(tx store.Tx) {
		for _, run := range slices.Backward(tx.Runs(store.RunFilter{Limit: len(all)})) {
			records = append(records, run.ID)
		}
		if deliveries, audit := tx.Deliveries(0, 9), tx.Audit(store.AuditFilter{Limit: 9}); len(deliveries) != 1 || len(audit) != 1 {
			t.Errorf("%d deliveries and %d audit entries are left, want one of each", len(deliveries), len(audit))
		}
	}))
	entries, err := os.ReadDir(filepath.Join(dir, "runs"))
	must(err)
	for _, entry := range entries {
		dirs = append(dirs, entry.Name())
	}
	if diff := cmp.Diff(kept, records) + cmp.Diff(kept, dirs); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyPullRequestsThatNothingNeedsAreForgettable(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "sluice.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	now := time.Now()
	old := now.Add(-48 * time.Hour)
	merged := func(at time.Time) func(store.Tx, *store.Pull) {
		return func(_ store.Tx, p *store.Pull) {
			p.State, p.MergedAt, p.Source.Merged, p.AppliedHead = vcs.Merged, at, true, "abc"
		}
	}
	for number, c := range []struct {
		name   string
		change func(store.Tx, *store.Pull)
		want   bool
	}{
		{"closed", func(store.Tx, *store.Pull) {}, true},
		{"merged long ago", merged(old), true},
		{"merged today", merged(now.Add(-2 * time.Hour)), false},
		{"merged at an unknown time", merged(time.Time{}), false},
		{"reopened", func(_ store.Tx, p *store.Pull) { p.Finished = false }, false},
		{"finished lately", func(_ store.Tx, p *store.Pull) { p.FinishedAt = now }, false},
		{"closed after an apply", func(_ store.Tx, p *store.Pull) { p.AppliedHead = "abc" }, false},
		{"with an event", func(tx store.Tx, p *store.Pull) { tx.Enqueue(p.ID, store.Event{}) }, false},
		{"with a reply", func(tx store.Tx, p *store.Pull) { tx.PutOutbox(p.ID, store.Outbox{Replies: []store.Reply{{}}}) }, false},
		{"with a lock", func(tx store.Tx, p *store.Pull) {
			tx.PutLock(locks.Lock{State: "app", Claims: []locks.Claim{{Pull: p.ID}}})
		}, false},
	} {
		pull := &store.Pull{ID: vcs.PullID{Number: number + 1}, ForgePull: store.ForgePull{State: vcs.Closed}, Finished: true, FinishedAt: old}
		var got bool
		err := db.Update(t.Context(), func(tx store.Tx) {
			c.change(tx, pull)
			got = forgettable(tx, pull, now.Add(-time.Hour))
		})
		if err != nil || got != c.want {
			t.Errorf("%s: got %t, %v", c.name, got, err)
		}
	}
}
