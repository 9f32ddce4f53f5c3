package runs

import (
	"context"
	"log/slog"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/store/bolt"
	"github.com/sluice/sluice/server/internal/metrics"
	"github.com/sluice/sluice/server/internal/notify"
	"github.com/sluice/sluice/server/internal/work"
	"github.com/sluice/sluice/vcs"
)

// brieflyFull has no room for the first write.
type brieflyFull struct {
	store.Store
	freed bool
}

func (s *brieflyFull) Update(ctx context.Context, write func(store.Tx)) error {
	if !s.freed {
		s.freed = true
		return syscall.ENOSPC
	}
	return s.Store.Update(ctx, write)
}

// forgetfulHost could not write its result down, so asking again runs the apply again.
type forgetfulHost struct {
	Host
	outcomes []runspec.Outcome
}

func (h *forgetfulHost) outcome(context.Context, store.Run, <-chan struct{}) (result runspec.Result, _ bool, _ error) {
	result.Outcome, h.outcomes = h.outcomes[0], h.outcomes[1:]
	return result, true, nil
}

func (*forgetfulHost) leave(string) {}

func TestAnApplyWhoseFailureFoundNoRoomIsNotStartedAgain(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "sluice.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	apply := store.Run{Spec: runspec.Spec{ID: "apply", Op: runspec.Apply}, Pull: vcs.PullID{Number: 1}, Started: time.Now()}
	if err := db.Update(t.Context(), func(tx store.Tx) { tx.PutRun(apply) }); err != nil {
		t.Fatal(err)
	}
	env := work.Env{
		Store: &brieflyFull{Store: db}, Log: slog.New(slog.DiscardHandler), Secrets: work.NewSecrets(), Wake: &work.Wakers{Pull: func(vcs.PullID) {}},
	}
	notifier, err := notify.New(env, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	host := &forgetfulHost{outcomes: []runspec.Outcome{runspec.Failed, runspec.Succeeded}}
	tender := &Tender{Env: env, Host: host, Names: new(Names), Metrics: metrics.New(nil, nil), Notifier: notifier}
	tender.Handle(t.Context(), "apply", nil)
	if run, err := readRun(t.Context(), db, "apply"); err != nil || run.Result == nil || run.Result.Outcome != runspec.Failed {
		t.Errorf("the result is %+v, %v", run.Result, err)
	}
}
