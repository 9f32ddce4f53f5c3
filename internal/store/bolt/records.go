package bolt

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

func eventKey(pull vcs.PullID, seq uint64) string {
	return key(pull.String(), seqKey(seq))
}

func (t *tx) markActive(pull vcs.PullID, reason bucket, active bool) {
	index(t, activePulls, key(pull.String(), string(reason)), pull, active)
}

func (t *tx) Enqueue(pull vcs.PullID, event store.Event) {
	put(t, inbox, eventKey(pull, t.nextSeq(inbox)), event)
	t.markActive(pull, inbox, true)
}

func (t *tx) Inbox(pull vcs.PullID, limit int) []store.Event {
	var events []store.Event
	for seq, event := range scan[store.Event](t, inbox, key(pull.String(), "")) {
		event.Seq = binary.BigEndian.Uint64(seq)
		if events = append(events, event); len(events) == limit {
			break
		}
	}
	return events
}

func (t *tx) Consume(pull vcs.PullID, event store.Event) {
	t.remove(inbox, eventKey(pull, event.Seq))
	t.markActive(pull, inbox, len(t.Inbox(pull, 1)) > 0)
}

func (t *tx) Pull(id vcs.PullID) *store.Pull {
	var pull store.Pull
	if !get(t, pulls, id.String(), &pull) {
		return &store.Pull{ID: id}
	}
	return &pull
}

func (t *tx) PutPull(pull *store.Pull) {
	put(t, pulls, pull.ID.String(), pull)
	t.markActive(pull.ID, pulls, !pull.Finished)

	id, repo, open := pull.ID.String(), pull.ID.Repo.String(), pull.State == vcs.Open
	var oldHead string
	if get(t, openHeads, id, &oldHead) {
		t.remove(heads, key(repo, oldHead, id))
	}
	index(t, openHeads, id, pull.Head, open)
	index(t, heads, key(repo, pull.Head, id), pull.ID, open)
}

func (t *tx) PullsAt(repo vcs.Repo, head string) []vcs.PullID {
	return all[vcs.PullID](t, heads, key(repo.String(), head, ""))
}

func (t *tx) Outbox(pull vcs.PullID) store.Outbox {
	var outbox store.Outbox
	get(t, outboxes, pull.String(), &outbox)
	return outbox
}

func (t *tx) PutOutbox(pull vcs.PullID, outbox store.Outbox) {
	put(t, outboxes, pull.String(), outbox)
	t.markActive(pull, outboxes, !outbox.Empty())
}

func (t *tx) ActivePulls() []vcs.PullID {
	ids := all[vcs.PullID](t, activePulls, "")
	return slices.Compact(ids)
}

func (t *tx) Run(id string) (store.Run, bool) {
	var run store.Run
	found := get(t, runs, id, &run)
	return run, found
}

func (t *tx) PutRun(run store.Run) {
	put(t, runs, run.Spec.ID, run)
	t.putRunEntry(run.Entry())
	index(t, activeRuns, run.Spec.ID, run.Spec.ID, !run.Cleaned)
}

func (t *tx) ActiveRuns() []string {
	return all[string](t, activeRuns, "")
}

func (t *tx) Lock(state stack.StateID) locks.Lock {
	lock := locks.Lock{State: state}
	get(t, lockTable, string(state), &lock)
	return lock
}

func (t *tx) PutLock(lock locks.Lock) {
	for _, claim := range t.Lock(lock.State).Claims {
		t.remove(lockClaims, key(claim.Pull.String(), string(lock.State)))
	}
	for _, claim := range lock.Claims {
		put(t, lockClaims, key(claim.Pull.String(), string(lock.State)), lock.State)
	}
	put(t, lockTable, string(lock.State), lock)
}

func (t *tx) LocksOf(pull vcs.PullID) []locks.Lock {
	var found []locks.Lock
	for _, state := range scan[stack.StateID](t, lockClaims, key(pull.String(), "")) {
		found = append(found, t.Lock(state))
	}
	return found
}

func (t *tx) HeldLocks() []locks.Lock {
	states := all[stack.StateID](t, lockClaims, "")
	slices.Sort(states)
	var held []locks.Lock
	for _, state := range slices.Compact(states) {
		held = append(held, t.Lock(state))
	}
	return held
}

func (t *tx) Freeze() (freeze store.Freeze) {
	get(t, meta, "freeze", &freeze)
	return freeze
}

func (t *tx) PutFreeze(freeze store.Freeze) { put(t, meta, "freeze", freeze) }

func (t *tx) Ledger(state stack.StateID) []store.JobRun {
	return all[store.JobRun](t, ledger, key(string(state), ""))
}

func (t *tx) PutJobRun(run store.JobRun) {
	put(t, ledger, key(string(run.State), timeKey(run.At), run.Address), run)
}

func (t *tx) Owners(repo vcs.Repo) []store.Owner {
	var found []store.Owner
	get(t, owners, repo.String(), &found)
	return found
}

func (t *tx) PutOwners(repo vcs.Repo, list []store.Owner) {
	for _, owner := range t.Owners(repo) {
		t.remove(stateGuards, key(string(owner.State), repo.String()))
	}
	byState := map[stack.StateID][]stack.Guards{}
	for _, owner := range list {
		byState[owner.State] = append(byState[owner.State], owner.Guards)
	}
	for state, guards := range byState {
		put(t, stateGuards, key(string(state), repo.String()), guards)
	}
	put(t, owners, repo.String(), list)
}

func (t *tx) GuardsOn(state stack.StateID) []stack.Guards {
	return slices.Concat(all[[]stack.Guards](t, stateGuards, key(string(state), ""))...)
}
