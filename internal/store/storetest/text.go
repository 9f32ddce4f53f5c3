package storetest

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// Any text is a key and a filter, and sorts by its bytes. Records are JSON, which replaces invalid UTF-8.
func anyText(s *subject) {
	var long string
	for len(long) < 9000 {
		long += rand.Text()
	}
	long = "y" + long
	names := []string{"'; DROP TABLE runs; --", "B", `\x00%`, "a", "bad\xff", "nul\x00l", long + "1", long + "2", long + "3", "é"}
	var valid []string
	for _, name := range names {
		valid = append(valid, strings.ToValidUTF8(name, "\uFFFD"))
	}
	s.write(func(tx store.Tx) {
		for i, name := range slices.Backward(names) {
			state, pull := stack.StateID(name), vcs.PullID{Repo: vcs.Repo{Host: "h", Path: name}}
			tx.PutKnownStack(store.KnownStack{Repo: repo, Name: name})
			tx.PutRun(store.Run{Spec: runspec.Spec{ID: string(rune('a' + i)), Stack: stack.Definition{Name: name}}, By: name, Pull: pull})
			tx.AddAudit(store.AuditEntry{User: name, Pull: pull})
			tx.PutLock(locks.Lock{State: state, Apply: name})
			tx.PutJobRun(store.JobRun{State: state, JobRecord: stack.JobRecord{Address: name}})
			tx.Enqueue(pull, store.Event{Comment: &vcs.Comment{Body: name}})
			tx.PutPull(&store.Pull{ID: pull, ForgePull: store.ForgePull{State: vcs.Open, Head: name}})
			tx.SettleDelivery(tx.AddDelivery(store.Delivery{}), name)
		}
	})
	expect(s, valid, func(tx store.Tx) (found []string) {
		for _, known := range tx.KnownStacks(repo) {
			found = append(found, known.Name)
		}
		return found
	})
	for i, name := range names {
		expect(s, slices.Repeat(valid[i:i+1], 8), func(tx store.Tx) []string {
			state, pull := stack.StateID(name), vcs.PullID{Repo: vcs.Repo{Host: "h", Path: name}}
			known, _ := tx.KnownStack(repo, name)
			return []string{
				known.Name, tx.Lock(state).Apply, only(s, tx.Ledger(state)).Address, only(s, tx.Inbox(pull, 9)).Comment.Body,
				only(s, tx.Runs(store.RunFilter{Repo: pull.Repo.String(), Stack: name, User: name, Limit: 9})).Stack,
				only(s, tx.Audit(store.AuditFilter{Repo: pull.Repo.String(), User: name, Limit: 9})).User,
				only(s, tx.PullsAt(pull.Repo, name)).Repo.Path, tx.Deliveries(0, len(names))[i].Outcome,
			}
		})
	}
	huge := strings.Repeat(long, 10)
	expect(s, nil, func(tx store.Tx) []store.RunEntry {
		return tx.Runs(store.RunFilter{State: huge, Before: "\x00\xff", Limit: 9})
	})
	expect(s, nil, func(tx store.Tx) []store.AuditEntry {
		return tx.Audit(store.AuditFilter{User: huge, Before: 1<<64 - 1, Limit: 9})
	})
}

func only[T any](s *subject, found []T) T {
	s.Helper()
	if len(found) != 1 {
		s.Fatalf("found %d, want 1", len(found))
	}
	return found[0]
}

// A transaction reads what it has put, and not what it has changed without putting.
func ownWrites(s *subject) {
	strict := stack.DefaultGuards()
	read := func(tx store.Tx) []int {
		_, hasRun := tx.Run("gone")
		_, hasStack := tx.KnownStack(repo, "gone")
		if hasRun || hasStack {
			return nil
		}
		return []int{
			len(tx.Lock("a").Claims), len(tx.LocksOf(one)), len(tx.Ledger("a")), len(tx.GuardsOn("a")), len(tx.Pull(one).Stacks),
			len(tx.Inbox(twelve, 9)), len(tx.ActiveRuns()), len(tx.KnownStacks(repo)), len(tx.ActivePulls()) / 2,
		}
	}
	want := slices.Repeat([]int{1}, 9)
	var within []int
	s.write(func(tx store.Tx) {
		read(tx)
		request(tx, "a", one)
		tx.PutJobRun(store.JobRun{State: "a"})
		tx.PutOwners(repo, []store.Owner{{State: "a", Guards: strict}})
		pull := &store.Pull{ID: one, Stacks: []*store.Stack{{State: "a"}}}
		tx.PutPull(pull)
		pull.Stacks, tx.Pull(one).Stacks = nil, nil
		tx.Enqueue(twelve, store.Event{})
		for _, name := range []string{"kept", "gone"} {
			tx.PutRun(store.Run{Spec: runspec.Spec{ID: name}})
			tx.PutKnownStack(store.KnownStack{Repo: repo, Name: name})
		}
		tx.DeleteRun("gone")
		tx.DeleteKnownStack(repo, "gone")
		within = read(tx)
	})
	if diff := cmp.Diff(want, within); diff != "" {
		s.Errorf("(-want +got):\n%s", diff)
	}
	expect(s, want, read)
}
