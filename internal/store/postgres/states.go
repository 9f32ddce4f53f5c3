package postgres

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

func (t *tx) Lock(state stack.StateID) locks.Lock {
	if lock, found := get[locks.Lock](t, lockTable, key(state)); found {
		return lock
	}
	return locks.Lock{State: state}
}

func (t *tx) PutLock(lock locks.Lock) {
	state, old := key(lock.State), t.Lock(lock.State)
	t.put(lockTable, state, encode(t, lock))
	for _, pull := range onlyIn(old, lock) {
		t.queue("DELETE FROM lock_claims WHERE pull = $1 AND state = $2", key(pull.String()), state)
	}
	for _, pull := range onlyIn(lock, old) {
		t.queue("INSERT INTO lock_claims (pull, state) VALUES ($1, $2) ON CONFLICT DO NOTHING", key(pull.String()), state)
	}
}

// onlyIn gives those who claim one lock and not the other.
func onlyIn(one, other locks.Lock) (claimants []vcs.PullID) {
	for _, claim := range one.Claims {
		if !slices.ContainsFunc(other.Claims, func(c locks.Claim) bool { return c.Pull == claim.Pull }) {
			claimants = append(claimants, claim.Pull)
		}
	}
	return claimants
}

// claimedLocks is no join, which might read all locks and so conflict with all who change one.
const claimedLocks = "SELECT state, (SELECT record FROM locks WHERE key = state) FROM lock_claims "

func (t *tx) LocksOf(pull vcs.PullID) []locks.Lock {
	return inOrder(listAndKeep[locks.Lock](t, lockTable, claimedLocks+"WHERE pull = $1", key(pull.String())))
}

func (t *tx) HeldLocks() []locks.Lock {
	return inOrder(listAndKeep[locks.Lock](t, lockTable, claimedLocks+"GROUP BY state"))
}

func inOrder(found []locks.Lock) []locks.Lock {
	slices.SortFunc(found, func(a, b locks.Lock) int { return cmp.Compare(a.State, b.State) })
	return found
}

func (t *tx) Ledger(state stack.StateID) []store.JobRun {
	entries := getAll[store.JobRun](t, ledger, key(state))
	slices.SortStableFunc(entries, func(a, b store.JobRun) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Address, b.Address)) })
	return entries
}

func (t *tx) PutJobRun(run store.JobRun) {
	t.changeState(ledger, ledger.upsert, key(run.State), key(timeKey(run.At), run.Address), encode(t, run))
}

// Owners is read when stacks are found anew, which the stored pull request may not name yet.
func (t *tx) Owners(repo vcs.Repo) []store.Owner {
	found, _ := get[[]store.Owner](t, owners, key(repo.String()))
	t.expectOwners(found)
	return found
}

func (t *tx) expectOwners(list []store.Owner) {
	for _, owner := range list {
		t.expect(stateGuards, key(owner.State))
		t.expect(readings, key(owner.State))
		t.expect(lockTable, key(owner.State))
	}
}

func (t *tx) PutOwners(repo vcs.Repo, list []store.Owner) {
	name, before, after := key(repo.String()), t.guardsByState(t.Owners(repo)), t.guardsByState(list)
	t.put(owners, name, encode(t, list))
	t.expectOwners(list)
	for state := range before {
		if after[state] == nil {
			t.changeState(stateGuards, stateGuards.remove, key(state), name)
		}
	}
	for state, record := range after {
		if !slices.Equal(record, before[state]) {
			t.changeState(stateGuards, stateGuards.upsert, key(state), name, record)
		}
	}
}

func (t *tx) guardsByState(list []store.Owner) map[stack.StateID][]byte {
	guards, records := map[stack.StateID][]stack.Guards{}, map[stack.StateID][]byte{}
	for _, owner := range list {
		guards[owner.State] = append(guards[owner.State], owner.Guards)
	}
	for state := range guards {
		records[state] = encode(t, guards[state])
	}
	return records
}

func (t *tx) GuardsOn(state stack.StateID) []stack.Guards {
	return slices.Concat(getAll[[]stack.Guards](t, stateGuards, key(state))...)
}
