package api

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// RunStates are the values of RunSummary.State.
var RunStates = []string{"queued", "running", "succeeded", "failed", "cancelled", "interrupted"}

// RunFilter picks runs by exact values. An empty one matches all.
type RunFilter struct {
	Repo  string `query:"repo"`
	Stack string `query:"stack"`
	State string `query:"state"`
	User  string `query:"user"`
	Paging
}

// RunSummary is a run in a list.
type RunSummary struct {
	ID string `json:"id"`
	// Op is "plan", "apply", "inspect", "recover", "import", "state-rm", "hooks" or "drift".
	Op    string  `json:"op"`
	Pull  PullRef `json:"pull"`
	Stack string  `json:"stack"`
	State string  `json:"state"`
	// Waits is why a queued run has not started.
	Waits string `json:"waits,omitempty"`
	// User is empty for a run that nobody asked for.
	User    string    `json:"user,omitempty"`
	Created time.Time `json:"created"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Counts are a plan's.
	Counts *stack.Counts `json:"counts,omitempty"`
}

// AuditFilter picks entries by exact values.
type AuditFilter struct {
	Repo string `query:"repo"`
	User string `query:"user"`
	Paging
}

// AuditEntry is one thing that a person, or Sluice by itself, has done.
type AuditEntry struct {
	At time.Time `json:"at"`
	// User is empty for Sluice itself.
	User string `json:"user,omitempty"`
	// Via is "comment", "admin" or "automatic".
	Via string `json:"via"`
	// Action is a command's verb, "freeze" or "unfreeze".
	Action string   `json:"action"`
	Pull   *PullRef `json:"pull,omitempty"`
	Stacks []string `json:"stacks,omitempty"`
	Run    string   `json:"run,omitempty"`
	// Outcome is what came of it, in words.
	Outcome string `json:"outcome"`
}

// Delivery is a webhook that has arrived.
type Delivery struct {
	At    time.Time `json:"at"`
	Forge string    `json:"forge,omitempty"`
	// ID is the forge's own.
	ID   string   `json:"id,omitempty"`
	Pull *PullRef `json:"pull,omitempty"`
	// Status is the HTTP status that it got.
	Status int `json:"status"`
	// Outcome is what came of it, or why it was ignored.
	Outcome string `json:"outcome"`
}
