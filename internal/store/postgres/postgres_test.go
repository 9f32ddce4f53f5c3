package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

var (
	repo     = vcs.Repo{Host: "forge.test", Path: "acme/infra"}
	one, two = vcs.PullID{Repo: repo, Number: 1}, vcs.PullID{Repo: repo, Number: 2}
)

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func view[T any](t *testing.T, s store.Store, read func(store.Tx) T) (got T) {
	t.Helper()
	must(t, s.View(t.Context(), func(tx store.Tx) { got = read(tx) }))
	return got
}

func recordInto(heard *[]Changes) Follower {
	return func(_ context.Context, _ pgx.Tx, changes Changes) error {
		*heard = append(*heard, changes)
		return nil
	}
}

func run(id, by string) store.Run { return store.Run{Spec: runspec.Spec{ID: id}, By: by} }

func TestFollowerHearsOfRealChanges(t *testing.T) {
	var heard []Changes
	s := New(emptyDatabase(t), recordInto(&heard))
	for _, write := range []func(store.Tx){
		func(tx store.Tx) {
			for _, by := range []string{"ann", "bob"} {
				tx.PutRun(run("a", by))
				tx.Enqueue(two, store.Event{})
				tx.Enqueue(one, store.Event{})
				tx.AddNotice(store.Notice{Receiver: "chat"})
			}
			tx.PutRun(run("gone", ""))
			tx.DeleteRun("gone")
		},
		func(tx store.Tx) { tx.PutRun(run("a", "bob")) },
		func(tx store.Tx) { tx.PutRun(run("a", "cy")) },
	} {
		must(t, s.Update(t.Context(), write))
	}
	same(t, []Changes{
		{Inboxes: []vcs.PullID{one, two}, Runs: []RunChange{{run("a", "bob"), true}}, Receivers: []string{"chat"}},
		{Runs: []RunChange{{run("a", "cy"), false}}},
	}, heard)
}

func TestFenceAndFollowerCanRefuse(t *testing.T) {
	db, refusal := emptyDatabase(t), errors.New("no")
	write := func(tx store.Tx) { tx.Enqueue(one, store.Event{}) }
	fenced := database.WithFence(t.Context(), func(context.Context, pgx.Tx) error { return refusal })
	same(t, true, errors.Is(New(db, nil).Update(fenced, write), refusal))
	s := New(db, func(context.Context, pgx.Tx, Changes) error { return refusal })
	same(t, true, errors.Is(s.Update(t.Context(), write), refusal))
	same(t, true, s.View(t.Context(), write) != nil)
	same(t, nil, view(t, s, store.Tx.ActivePulls))
}

// awaitWaiter returns once a transaction waits for a lock, or else when it has ended.
func awaitWaiter(t *testing.T, db *database.DB, ended chan error) (waits bool) {
	t.Helper()
	for !waits && len(ended) == 0 {
		must(t, db.QueryRow(t.Context(),
			"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock')").Scan(&waits))
	}
	return waits
}

func TestLongUpdateIsNotStarved(t *testing.T) {
	db := emptyDatabase(t)
	s := New(db, nil)
	add := func(tx store.Tx, mark string) {
		lock := tx.Lock("a")
		lock.Apply += mark
		tx.PutLock(lock)
	}
	var rival chan error
	must(t, s.Update(t.Context(), func(tx store.Tx) {
		add(tx, "L")
		ended := make(chan error, 1)
		rival = ended
		go func() { ended <- s.Update(t.Context(), func(tx store.Tx) { add(tx, "r") }) }()
		awaitWaiter(t, db, rival)
	}))
	must(t, <-rival)
	same(t, "rrLr", view(t, s, func(tx store.Tx) string { return tx.Lock("a").Apply }))
}

func TestEnqueueWaitsItsTurnAndDoesNotStartAgain(t *testing.T) {
	db := emptyDatabase(t)
	s, second, attempts := New(db, nil), make(chan error, 1), 0
	must(t, s.Update(t.Context(), func(tx store.Tx) { tx.Enqueue(one, store.Event{}) }))
	first := New(db, func(context.Context, pgx.Tx, Changes) error {
		go func() {
			second <- s.Update(t.Context(), func(tx store.Tx) {
				attempts++
				tx.Enqueue(one, store.Event{Delivery: tx.AddDelivery(store.Delivery{})})
			})
		}()
		same(t, true, awaitWaiter(t, db, second))
		return nil
	})
	must(t, first.Update(t.Context(), func(tx store.Tx) { tx.Enqueue(one, store.Event{Delivery: tx.AddDelivery(store.Delivery{})}) }))
	must(t, <-second)
	same(t, 1, attempts)
}

func TestCrash(t *testing.T) {
	db := emptyDatabase(t)
	s, attempts := New(db, nil), 0
	write := func(tx store.Tx) {
		attempts++
		tx.Enqueue(one, store.Event{})
	}
	must(t, s.Update(t.Context(), write))
	// The pool's connections die unnoticed.
	server.Get(t).Stop(t)
	server.Get(t).Start(t)
	must(t, s.Update(t.Context(), write))

	err := New(db, func(context.Context, pgx.Tx, Changes) error {
		server.Get(t).Stop(t)
		server.Get(t).Start(t)
		return nil
	}).Update(t.Context(), write)
	if !database.Transient(err) {
		t.Errorf("a commit that was cut off gave %v", err)
	}
	same(t, 3, attempts)
	same(t, 2, len(view(t, s, func(tx store.Tx) []store.Event { return tx.Inbox(one, 9) })))
}

type batchCounter struct {
	batches, statements int
}

func (*batchCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*batchCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*batchCounter) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*batchCounter) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}
func (c *batchCounter) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	c.batches++
	c.statements += data.Batch.Len()
	return ctx
}

func TestManyStacksTakeFewRoundTrips(t *testing.T) {
	config, counter := emptyDatabase(t).Config(), &batchCounter{}
	config.ConnConfig.Tracer = counter
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()
	s, pull := New(&database.DB{Pool: pool}, nil), &store.Pull{ID: one}
	for i := range 1000 {
		pull.Stacks = append(pull.Stacks, &store.Stack{State: stack.StateID(fmt.Sprint(i)), Run: fmt.Sprint(i)})
	}
	must(t, s.Update(t.Context(), func(tx store.Tx) { tx.PutPull(pull) }))
	for _, wantKnown := range []int{0, len(pull.Stacks)} {
		*counter = batchCounter{}
		known := 0
		must(t, s.Update(t.Context(), func(tx store.Tx) {
			for _, s := range tx.Pull(one).Stacks {
				lock := tx.Lock(s.State)
				if _, found := tx.Run(s.Run); found && lock.Apply == s.Run && tx.GuardsOn(s.State) == nil {
					known++
				}
				lock.Apply = s.Run
				tx.PutLock(lock)
				tx.PutRun(run(s.Run, ""))
			}
		}))
		same(t, wantKnown, known)
		if counter.batches > 25 || known > 0 && counter.statements > counter.batches {
			t.Errorf("%d round trips with %d statements", counter.batches, counter.statements)
		}
	}
}

func BenchmarkWebhooks(b *testing.B) {
	for _, pulls := range []int64{1, 200} {
		b.Run(fmt.Sprintf("pulls=%d", pulls), func(b *testing.B) {
			s := New(emptyDatabase(b), nil)
			var sent, attempts atomic.Int64
			b.SetParallelism(4)
			b.ResetTimer()
			b.RunParallel(func(more *testing.PB) {
				for more.Next() {
					pull := vcs.PullID{Repo: repo, Number: int(sent.Add(1) % pulls)}
					if err := s.Update(b.Context(), func(tx store.Tx) {
						attempts.Add(1)
						tx.Enqueue(pull, store.Event{Delivery: tx.AddDelivery(store.Delivery{Pull: pull})})
					}); err != nil {
						b.Error(err)
					}
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "webhooks/s")
			b.ReportMetric(float64(attempts.Load())/float64(b.N), "attempts/op")
		})
	}
}
