package console

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/vcs"
)

func TestCancellingARunOfNoPullRequestMakesNone(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	owner := vcs.PullID{Repo: vcs.ParseRepo("forge.test/acme/infra")}
	stored := db.Update(t.Context(), func(tx store.Tx) {
		tx.PutRun(store.Run{Spec: runspec.Spec{ID: "queued"}, Pull: owner})
		tx.PutRun(store.Run{Spec: runspec.Spec{ID: "ended"}, Pull: owner, Result: &runspec.Result{}})
	})
	var woken string
	c := &Console{Store: db, WakeRun: func(id string) { woken = id }}
	receipt, err := c.CancelRun(t.Context(), "ann", "queued")
	if _, late := c.CancelRun(t.Context(), "ann", "ended"); !errors.Is(late, api.ErrConflict) {
		t.Errorf("for a run that has ended, got %v", late)
	}
	read := db.View(t.Context(), func(tx store.Tx) {
		run, _ := tx.Run("queued")
		if audit := tx.Audit(store.AuditFilter{User: "ann", Limit: 9}); !run.Stop || len(audit) != 1 || len(tx.ActivePulls()) > 0 {
			t.Errorf("got %+v, %+v and %v", run, audit, tx.ActivePulls())
		}
	})
	if err := errors.Join(stored, err, read); err != nil || !receipt.Done || woken != "queued" {
		t.Errorf("got %+v, %q and %v", receipt, woken, err)
	}
}
