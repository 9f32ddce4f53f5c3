package store

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// Readings is the part of a transaction that knows what states have said of themselves.
type Readings interface {
	// ReadingsAt returns one for each lineage that has been found at an address, sorted by lineage.
	ReadingsAt(state stack.StateID) []Reading
	// ReadingsOf returns one for each address at which a lineage has been found, sorted by address.
	ReadingsOf(lineage string) []Reading
	// PutReading replaces the one with the same State and Lineage, which may be empty.
	PutReading(reading Reading)
	// UnreadOwners are the owners, in all repositories, whose State has no reading that is Owned. They are sorted by repository.
	UnreadOwners() []RepoOwner
}

// Reading is the newest snapshot of one lineage that a run has found at one address.
// The one without a lineage holds what is known of the address itself.
type Reading struct {
	State stack.StateID `json:"state"`
	stack.Snapshot
	// The state was read at some time between From and To.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Owned is set once it has been read with the backend settings of a default branch.
	Owned bool `json:"owned,omitempty"`
	// Aliases are the other addresses that may lead to this very state.
	Aliases []stack.StateID `json:"aliases,omitempty"`
	// AlsoLocks are those of Aliases that were known first. Only the later of two takes both locks, so they cannot deadlock.
	AlsoLocks []stack.StateID `json:"also_locks,omitempty"`
	// Copies are the addresses that have proved to hold another state of this lineage.
	Copies []stack.StateID `json:"copies,omitempty"`
	// LacksOutputs is set while the state is empty, though its stack has outputs.
	LacksOutputs bool `json:"lacks_outputs,omitempty"`
	// InDoubt is set from when a pull request points a stack at the state until an apply there, once a default branch has the address.
	InDoubt bool `json:"in_doubt,omitempty"`
}

// RepoOwner is an Owner with its repository.
type RepoOwner struct {
	Owner
	Repo vcs.Repo
}
