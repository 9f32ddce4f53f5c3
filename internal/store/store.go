// Package store defines what Sluice keeps, and the transaction that keeps it.
package store

import (
	"context"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// Store runs serializable transactions. A function may run more than once, so
// it must have no other effect.
type Store interface {
	View(ctx context.Context, read func(Tx)) error
	// Update is on disk, whole or not at all, when it returns. If a connection
	// is lost during the commit, it may have taken effect in spite of an error.
	Update(ctx context.Context, write func(Tx)) error
}

// Copier is a Store that makes its own backups.
type Copier interface {
	// Backup writes a consistent copy to a file, and makes a change to that copy alone.
	Backup(ctx context.Context, path string, amend func(Tx)) error
}

// Tx is one transaction. A method that fails does not return: it ends the
// function at once, and View or Update returns the error and keeps nothing.
type Tx interface {
	locks.Table
	History
	Catalog
	DriftLog
	NoticeQueue
	PreparedNotes
	Tallies
	Readings
	Sessions

	// HeldLocks are those that have a holder.
	HeldLocks() []locks.Lock
	Freeze() Freeze
	PutFreeze(freeze Freeze)

	// Enqueue adds an event to the end of a pull request's inbox.
	Enqueue(pull vcs.PullID, event Event)
	// Inbox returns the oldest events, at most limit, with their Seq set.
	Inbox(pull vcs.PullID, limit int) []Event
	Consume(pull vcs.PullID, event Event)

	// Pull returns a new record for an unknown pull request.
	Pull(id vcs.PullID) *Pull
	PutPull(pull *Pull)
	// PullsAt returns a repository's open pull requests that have this head.
	PullsAt(repo vcs.Repo, head string) []vcs.PullID
	// Outbox returns an empty one for an unknown pull request.
	Outbox(pull vcs.PullID) Outbox
	PutOutbox(pull vcs.PullID, outbox Outbox)
	// ActivePulls are those that are not Finished, or have events or replies waiting.
	ActivePulls() []vcs.PullID

	Run(id string) (Run, bool)
	PutRun(run Run)
	// ActiveRuns are the IDs of runs that are not Cleaned, oldest first.
	ActiveRuns() []string

	// Ledger returns the job runs of a state, oldest first.
	Ledger(state stack.StateID) []JobRun
	// PutJobRun replaces the entry with the same State, At and Address.
	PutJobRun(run JobRun)

	Owners(repo vcs.Repo) []Owner
	// PutOwners replaces a repository's owners.
	PutOwners(repo vcs.Repo, owners []Owner)
	// GuardsOn returns the guards of a state's owners in all repositories.
	GuardsOn(state stack.StateID) []stack.Guards
}

// Owner ties a state to the guards of a stack on a default branch.
type Owner struct {
	Address string `json:"address"`
	// Declared is the identity that the code tells. State differs from it
	// when a run has found the stack to use another.
	Declared stack.StateID `json:"declared"`
	State    stack.StateID `json:"state"`
	Guards   stack.Guards  `json:"guards"`
}
