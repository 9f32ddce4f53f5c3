package postgres

import (
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) Pull(id vcs.PullID) *store.Pull {
	pull, found := get[*store.Pull](t, pulls, key(id.String()))
	if !found {
		return &store.Pull{ID: id}
	}
	t.expectStacks(pull)
	return pull
}

// expectStacks names what decisions and comments read stack by stack.
func (t *tx) expectStacks(pull *store.Pull) {
	repo := pull.ID.Repo.String()
	for _, s := range pull.Stacks {
		for _, in := range []*table{lockTable, stateGuards, ledger, readings} {
			t.expect(in, key(s.State))
		}
		for _, state := range s.Upstream {
			t.expect(lockTable, key(state))
		}
		for _, state := range s.AppliedStates {
			t.expect(lockTable, key(state))
		}
		for _, id := range []string{s.Run, s.FailedApply, s.Recovery} {
			t.expect(runs, key(id))
		}
		if s.Plan != nil {
			t.expect(runs, key(s.Plan.Run))
		}
		t.expect(knownStacks, key(repo, s.Name))
	}
}

func (t *tx) PutPull(pull *store.Pull) {
	var openAt []byte
	if pull.State == vcs.Open {
		openAt = key(pull.ID.Repo.String(), pull.Head)
	}
	t.put(pulls, key(pull.ID.String()), encode(t, pull), encode(t, pull.ID), openAt, !pull.Finished)
}

func (t *tx) PullsAt(repo vcs.Repo, head string) []vcs.PullID {
	return list[vcs.PullID](t, "SELECT id FROM pulls WHERE open_at = $1 ORDER BY key", key(repo.String(), head))
}

func (t *tx) FinishedPulls(after vcs.PullID, limit int) []vcs.PullID {
	from := []byte{}
	if after != (vcs.PullID{}) {
		from = key(after.String())
	}
	return list[vcs.PullID](t, "SELECT id FROM pulls WHERE NOT active AND key > $1 ORDER BY key LIMIT $2", from, limit)
}

func (t *tx) DeletePull(id vcs.PullID) {
	t.remove(pulls, key(id.String()))
	t.remove(outboxes, key(id.String()))
}

func (t *tx) Outbox(pull vcs.PullID) store.Outbox {
	outbox, _ := get[store.Outbox](t, outboxes, key(pull.String()))
	return outbox
}

func (t *tx) PutOutbox(pull vcs.PullID, outbox store.Outbox) {
	t.put(outboxes, key(pull.String()), encode(t, outbox), encode(t, pull), !outbox.Empty())
}

func (t *tx) ActivePulls() []vcs.PullID {
	t.queueEvents()
	ids := list[vcs.PullID](t, `
		SELECT DISTINCT ON (key) id FROM (
			SELECT key, id FROM pulls WHERE active
			UNION ALL SELECT key, id FROM outboxes WHERE active
			UNION ALL SELECT key, id FROM inboxes WHERE key IN (SELECT inbox FROM events)
		) AS active ORDER BY key`)
	for _, id := range ids {
		t.expect(pulls, key(id.String()))
		t.expect(outboxes, key(id.String()))
	}
	return ids
}
