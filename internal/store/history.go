package store

import (
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// History is the part of a transaction that people look back on. Lists have the
// newest first, and take a time that does not grow with what is stored.
type History interface {
	// Runs goes by ID, which begins with the time of its making.
	Runs(filter RunFilter) []RunEntry
	// RunsBefore returns the IDs of the Cleaned runs that were created before a
	// time, oldest first, from those after an ID on.
	RunsBefore(created time.Time, after string, limit int) []string
	DeleteRun(id string)

	// FinishedPulls returns some that are Finished, in a fixed order, from those after one on. The zero ID comes first.
	FinishedPulls(after vcs.PullID, limit int) []vcs.PullID
	// DeletePull removes the record of one that is Finished, and its outbox, which must be Empty.
	DeletePull(id vcs.PullID)

	// AddAudit ignores the entry's Seq.
	AddAudit(entry AuditEntry)
	Audit(filter AuditFilter) []AuditEntry

	// AddDelivery returns the new Seq.
	AddDelivery(delivery Delivery) uint64
	// SettleDelivery sets the outcome, unless the delivery has been pruned.
	SettleDelivery(seq uint64, outcome string)
	// Deliveries returns those below a Seq, or for zero the newest.
	Deliveries(before uint64, limit int) []Delivery
	// PruneDeliveries removes up to limit from before a time, and returns their number.
	PruneDeliveries(before time.Time, limit int) int
}

// RunFilter picks runs by exact values. An empty one matches all.
type RunFilter struct {
	Repo, Stack, State, User string
	// Before is an ID.
	Before string
	Limit  int
}

// RunEntry is what a list shows of a Run.
type RunEntry struct {
	ID      string        `json:"id"`
	Op      runspec.Op    `json:"op"`
	Pull    vcs.PullID    `json:"pull"`
	Stack   string        `json:"stack"`
	State   string        `json:"state"`
	By      string        `json:"by,omitempty"`
	Created time.Time     `json:"created"`
	Started time.Time     `json:"started,omitzero"`
	Ended   time.Time     `json:"ended,omitzero"`
	Counts  *stack.Counts `json:"counts,omitempty"`
}

// The states of a run that has no outcome yet.
const (
	Queued  = "queued"
	Running = "running"
)

// DriftOp stands for a plan that checks for drift, wherever runs are shown or counted.
const DriftOp runspec.Op = "drift"

// Op is the kind of run.
func (r Run) Op() runspec.Op {
	if r.Drift != nil {
		return DriftOp
	}
	return r.Spec.Op
}

// Entry sums a run up.
func (r Run) Entry() RunEntry {
	entry := RunEntry{
		ID: r.Spec.ID, Op: r.Op(), Pull: r.Pull, Stack: r.Spec.Stack.Name, State: Running,
		By: r.By, Created: r.Created, Started: r.Started, Ended: r.Ended,
	}
	switch {
	case r.Result != nil:
		if entry.State = string(r.Result.Outcome); r.Result.Plan != nil {
			entry.Counts = &r.Result.Plan.Counts
		}
	case r.Started.IsZero():
		entry.State = Queued
	}
	return entry
}

// Via is the way by which an action came.
type Via string

// The ways.
const (
	ViaComment   Via = "comment"
	ViaAdmin     Via = "admin"
	ViaAutomatic Via = "automatic"
)

// AuditEntry is one thing that a person, or Sluice by itself, has done.
type AuditEntry struct {
	Seq     uint64     `json:"-"`
	At      time.Time  `json:"at"`
	User    string     `json:"user,omitempty"`
	Via     Via        `json:"via"`
	Action  string     `json:"action"`
	Pull    vcs.PullID `json:"pull,omitzero"`
	Stacks  []string   `json:"stacks,omitempty"`
	Run     string     `json:"run,omitempty"`
	Outcome string     `json:"outcome"`
}

// AuditFilter picks entries by exact values.
type AuditFilter struct {
	Repo, User string
	// Before is a Seq, or zero.
	Before uint64
	Limit  int
}

// Delivery is a webhook that has arrived.
type Delivery struct {
	Seq     uint64     `json:"-"`
	At      time.Time  `json:"at"`
	Forge   string     `json:"forge,omitempty"`
	ID      string     `json:"id,omitempty"`
	Pull    vcs.PullID `json:"pull,omitzero"`
	Status  int        `json:"status"`
	Outcome string     `json:"outcome"`
}
