package store

import (
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// Catalog is the part of a transaction that knows the repositories' stacks.
type Catalog interface {
	// Repos are those with a known stack, sorted.
	Repos() []vcs.Repo
	// KnownStacks are sorted by name.
	KnownStacks(repo vcs.Repo) []KnownStack
	KnownStack(repo vcs.Repo, name string) (KnownStack, bool)
	PutKnownStack(known KnownStack)
	DeleteKnownStack(repo vcs.Repo, name string)
}

// KnownStack is a stack as Sluice last saw it. No apply is decided by it.
type KnownStack struct {
	Repo      vcs.Repo      `json:"repo"`
	Name      string        `json:"name"`
	Dir       string        `json:"dir"`
	Workspace string        `json:"workspace"`
	DependsOn []string      `json:"depends_on,omitempty"`
	Declared  stack.StateID `json:"declared"`
	// State is Declared until a run confirms another.
	State stack.StateID `json:"state"`
	// Engine is like "terraform 1.15.5", from the last run.
	Engine    string     `json:"engine,omitempty"`
	LastApply *LastApply `json:"last_apply,omitempty"`
	Drift     Drift      `json:"drift,omitzero"`
}

// LastApply outlasts its run's record.
type LastApply struct {
	Run     string          `json:"run"`
	Pull    vcs.PullID      `json:"pull"`
	By      string          `json:"by,omitempty"`
	At      time.Time       `json:"at"`
	Outcome runspec.Outcome `json:"outcome"`
}

// Freeze keeps all applies from starting. Its zero value does not.
type Freeze struct {
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Holds reports whether applies are frozen.
func (f Freeze) Holds() bool { return !f.Since.IsZero() }
