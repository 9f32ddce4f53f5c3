// Package storetest is the conformance suite that every store passes.
package storetest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// Store is one that the suite can close.
type Store interface {
	store.Store
	Close() error
}

// Opener opens one and the same store each time that it is called.
type Opener func() (Store, error)

var (
	repo = vcs.Repo{Host: "forge.test", Path: "acme/infra"}
	// One's name is a prefix of the other's.
	one, twelve = vcs.PullID{Repo: repo, Number: 1}, vcs.PullID{Repo: repo, Number: 12}
	noon        = time.Date(2026, 1, 2, 12, 0, 0, 5, time.UTC)
)

// Run checks a kind of store; empty returns an Opener for a new one.
func Run(t *testing.T, empty func(*testing.T) Opener) {
	for name, check := range map[string]func(*subject){
		"inbox keeps order":     inboxKeepsOrder,
		"active pulls":          activePulls,
		"pulls by head":         pullsByHead,
		"runs":                  runs,
		"locks":                 lockTable,
		"one holder under race": oneHolder,
		"deadlock":              deadlock,
		"owners":                owners,
		"readings":              readings,
		"unread owners":         unreadOwners,
		"sessions":              sessions,
		"ledger":                ledger,
		"run history":           runHistory,
		"finished pulls":        finishedPulls,
		"audit":                 auditTrail,
		"deliveries":            deliveryLog,
		"drift and notices":     driftAndNotices,
		"prepared":              preparedNotes,
		"tallies":               tallies,
		"catalog":               catalog,
		"no lost update":        noLostUpdate,
		"no write skew":         noWriteSkew,
		"inbox under race":      inboxUnderRace,
		"any text":              anyText,
		"own writes":            ownWrites,
		"held locks and freeze": heldAndFrozen,
		"a failure keeps none":  failureKeepsNothing,
	} {
		t.Run(name, func(t *testing.T) {
			s := &subject{T: t, open: empty(t)}
			s.reopen()
			defer func() { s.must(s.store.Close()) }()
			check(s)
		})
	}
}

type subject struct {
	*testing.T
	open  Opener
	store Store
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) reopen() {
	if s.store != nil {
		s.must(s.store.Close())
	}
	var err error
	s.store, err = s.open()
	s.must(err)
}

// write reopens the store, so that every later read shows what lasts.
func (s *subject) write(work func(store.Tx)) {
	s.Helper()
	s.must(s.store.Update(s.Context(), work))
	s.reopen()
}

func expect[T any](s *subject, want T, read func(store.Tx) T) {
	s.Helper()
	var got T
	s.must(s.store.View(s.Context(), func(tx store.Tx) { got = read(tx) }))
	if diff := cmp.Diff(want, got); diff != "" {
		s.Errorf("(-want +got):\n%s", diff)
	}
}

func inboxKeepsOrder(s *subject) {
	heads := func(pull vcs.PullID, limit int) func(store.Tx) string {
		return func(tx store.Tx) (all string) {
			for _, event := range tx.Inbox(pull, limit) {
				all += event.Head
			}
			return all
		}
	}
	s.write(func(tx store.Tx) {
		for _, head := range "abc" {
			tx.Enqueue(one, store.Event{Head: string(head)})
			for range 200 {
				tx.Enqueue(twelve, store.Event{Head: "x"})
			}
		}
	})
	expect(s, "abc", heads(one, 10))
	expect(s, "xx", heads(twelve, 2))
	s.write(func(tx store.Tx) { tx.Consume(one, tx.Inbox(one, 1)[0]) })
	expect(s, "bc", heads(one, 10))
}

func activePulls(s *subject) {
	s.write(func(tx store.Tx) {
		tx.Enqueue(one, store.Event{})
		tx.PutPull(&store.Pull{ID: one, HeadSeen: noon})
		tx.PutOutbox(one, store.Outbox{Refresh: true})
	})
	expect(s, &store.Pull{ID: one, HeadSeen: noon}, func(tx store.Tx) *store.Pull { return tx.Pull(one) })
	expect(s, &store.Pull{ID: twelve}, func(tx store.Tx) *store.Pull { return tx.Pull(twelve) })
	for _, settle := range []func(store.Tx){
		func(tx store.Tx) { tx.PutPull(&store.Pull{ID: one, Finished: true}) },
		func(tx store.Tx) { tx.Consume(one, tx.Inbox(one, 1)[0]) },
		func(tx store.Tx) { tx.PutOutbox(one, store.Outbox{Live: store.LiveComment{ID: 7}}) },
	} {
		expect(s, []vcs.PullID{one}, store.Tx.ActivePulls)
		s.write(settle)
	}
	expect(s, nil, store.Tx.ActivePulls)
	expect(s, 7, func(tx store.Tx) int64 { return tx.Outbox(one).Live.ID })
}

func pullsByHead(s *subject) {
	put := func(id vcs.PullID, state vcs.PullState, head string) {
		s.write(func(tx store.Tx) {
			tx.PutPull(&store.Pull{ID: id, ForgePull: store.ForgePull{State: state, Head: head}})
		})
	}
	at := func(tx store.Tx) []vcs.PullID { return tx.PullsAt(repo, "abc") }
	put(one, vcs.Open, "abc")
	put(twelve, vcs.Open, "abc")
	expect(s, []vcs.PullID{one, twelve}, at)
	put(one, vcs.Open, "def")
	put(twelve, vcs.Closed, "abc")
	expect(s, nil, at)
}

func runs(s *subject) {
	first := store.Run{Spec: runspec.Spec{ID: "a"}, Result: &runspec.Result{Outcome: runspec.Failed}}
	s.write(func(tx store.Tx) {
		tx.PutRun(store.Run{Spec: runspec.Spec{ID: "b"}})
		tx.PutRun(first)
	})
	expect(s, []string{"a", "b"}, store.Tx.ActiveRuns)
	first.Cleaned = true
	s.write(func(tx store.Tx) { tx.PutRun(first) })
	expect(s, []string{"b"}, store.Tx.ActiveRuns)
	expect(s, first, func(tx store.Tx) store.Run { run, _ := tx.Run("a"); return run })
	expect(s, false, func(tx store.Tx) bool { _, found := tx.Run("c"); return found })
}

func request(tx store.Tx, state stack.StateID, pulls ...vcs.PullID) {
	lock := tx.Lock(state)
	for _, pull := range pulls {
		lock.Request(locks.Claim{Pull: pull})
	}
	tx.PutLock(lock)
}

func lockTable(s *subject) {
	states := func(pull vcs.PullID) func(store.Tx) []stack.StateID {
		return func(tx store.Tx) (all []stack.StateID) {
			for _, lock := range tx.LocksOf(pull) {
				all = append(all, lock.State)
			}
			return all
		}
	}
	s.write(func(tx store.Tx) {
		request(tx, "a", one, twelve)
		request(tx, "b", twelve)
	})
	expect(s, []stack.StateID{"a"}, states(one))
	expect(s, []stack.StateID{"a", "b"}, states(twelve))
	s.write(func(tx store.Tx) {
		lock := tx.Lock("a")
		lock.Release(one, noon)
		tx.PutLock(lock)
	})
	expect(s, nil, states(one))
	expect(s, locks.Lock{State: "a", Claims: []locks.Claim{{Pull: twelve, Since: noon}}},
		func(tx store.Tx) locks.Lock { return tx.Lock("a") })
}

func oneHolder(s *subject) {
	const rivals = 20
	var group sync.WaitGroup
	for n := range rivals {
		group.Go(func() {
			err := s.store.Update(s.Context(), func(tx store.Tx) { request(tx, "a", vcs.PullID{Repo: repo, Number: n}) })
			if err != nil {
				s.Error(err)
			}
		})
	}
	group.Wait()
	// A lost update would drop a claim, whose owner would think itself the holder.
	expect(s, rivals, func(tx store.Tx) int { return len(tx.Lock("a").Claims) })
}

func deadlock(s *subject) {
	third := vcs.PullID{Repo: repo, Number: 3}
	circle := func(tx store.Tx) []vcs.PullID { return locks.NewClient(tx, one, noon, nil).Deadlock() }
	s.write(func(tx store.Tx) {
		request(tx, "a", twelve, one)
		request(tx, "b", third, twelve)
		request(tx, "c", one)
	})
	expect(s, nil, circle)
	s.write(func(tx store.Tx) { request(tx, "c", third) })
	expect(s, []vcs.PullID{twelve, third}, circle)
}

func owners(s *subject) {
	strict, loose := stack.DefaultGuards(), stack.Guards{ApplyOn: stack.OnApproval}
	guards := func(tx store.Tx) []stack.Guards { return tx.GuardsOn("a") }
	s.write(func(tx store.Tx) {
		tx.PutOwners(repo, []store.Owner{{State: "a", Guards: strict}, {State: "ab", Guards: loose}})
		tx.PutOwners(vcs.Repo{Host: "forge.test", Path: "acme/other"}, []store.Owner{{State: "a", Guards: loose}})
	})
	expect(s, []stack.Guards{strict, loose}, guards)
	s.write(func(tx store.Tx) { tx.PutOwners(repo, []store.Owner{{State: "b"}}) })
	expect(s, []stack.Guards{loose}, guards)
	expect(s, []store.Owner{{State: "b"}}, func(tx store.Tx) []store.Owner { return tx.Owners(repo) })
}

func failureKeepsNothing(s *subject) {
	err := s.store.Update(s.Context(), func(tx store.Tx) {
		tx.Enqueue(one, store.Event{})
		// JSON has no five-digit years.
		tx.PutPull(&store.Pull{ID: one, HeadSeen: noon.AddDate(10000, 0, 0)})
		s.Error("the work went on after a failure")
	})
	if err == nil {
		s.Error("a failed write was not reported")
	}
	ended, cancel := context.WithCancel(s.Context())
	cancel()
	if s.store.Update(ended, func(tx store.Tx) { tx.Enqueue(one, store.Event{}) }) == nil {
		s.Error("an ended context was not reported")
	}
	expect(s, nil, store.Tx.ActivePulls)
}

func ledger(s *subject) {
	first := store.JobRun{JobRecord: stack.JobRecord{Address: "job.z", Outcome: stack.JobRunning}, State: "s", Pull: one, At: noon}
	second, elsewhere := first, first
	second.Address, second.At, elsewhere.State = "job.a", noon.Add(time.Millisecond), "s2"
	s.write(func(tx store.Tx) {
		tx.PutJobRun(second)
		tx.PutJobRun(first)
		tx.PutJobRun(elsewhere)
	})
	first.Outcome = stack.JobDone
	s.write(func(tx store.Tx) { tx.PutJobRun(first) })
	expect(s, []store.JobRun{first, second}, func(tx store.Tx) []store.JobRun { return tx.Ledger("s") })
}
