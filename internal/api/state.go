package api

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
)

// Overview is what needs a person, and then what is under way.
type Overview struct {
	Freeze Freeze `json:"freeze"`
	// Attention has the most urgent first.
	Attention []Attention  `json:"attention"`
	Running   []RunSummary `json:"running"`
	Queued    []RunSummary `json:"queued"`
	// Waiting are the stacks whose next run waits for a lock, another stack or the end of a freeze.
	Waiting []Attention `json:"waiting"`
}

// Attention is a stack of a pull request that does not get on.
type Attention struct {
	// Kind is "interrupted", "apply-failed", "merged-unapplied", "plan-failed", "long-lock" or "waiting".
	Kind string  `json:"kind"`
	Pull PullRef `json:"pull"`
	// Stack is empty where the whole pull request cannot be planned.
	Stack  string    `json:"stack,omitempty"`
	Detail string    `json:"detail"`
	Run    string    `json:"run,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Freeze keeps all applies from starting.
type Freeze struct {
	Frozen bool      `json:"frozen"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

// Lock is a held lock.
type Lock struct {
	State  string `json:"state"`
	Holder Claim  `json:"holder"`
	// Applied is set once the holder has begun an apply.
	Applied bool `json:"applied"`
	// Apply is the run that is changing the state, or that was Interrupted.
	Apply       string  `json:"apply,omitempty"`
	Interrupted bool    `json:"interrupted"`
	Queue       []Claim `json:"queue"`
}

// Claim is a hold on a lock, or a place in its queue.
type Claim struct {
	Pull  PullRef   `json:"pull"`
	Stack string    `json:"stack"`
	Since time.Time `json:"since"`
}

// Release takes a lock from its holder.
type Release struct {
	State string `json:"state" form:"state"`
	// Repo and Number name the holder, so that a lock that has changed hands is left alone.
	Repo   string `json:"repo" form:"repo"`
	Number int    `json:"number" form:"number"`
	// Note is posted on the pull request.
	Note string `json:"note,omitempty" form:"note"`
}

// Stack is a stack of a repository, as Sluice last saw it.
type Stack struct {
	Repo      string   `json:"repo"`
	Name      string   `json:"name"`
	Dir       string   `json:"dir"`
	Workspace string   `json:"workspace"`
	State     string   `json:"state"`
	DependsOn []string `json:"depends_on"`
	// Engine is like "terraform 1.15.5", from the last run.
	Engine    string     `json:"engine,omitempty"`
	LastApply *LastApply `json:"last_apply,omitempty"`
	Lock      *Lock      `json:"lock,omitempty"`
	// Drift is missing until the stack has been checked.
	Drift *Drift `json:"drift,omitempty"`
	// Jobs has the last run of each one-shot job.
	Jobs []JobRun `json:"jobs,omitempty"`
}

// Drift is a stack's last check against the default branch.
type Drift struct {
	// Status is "clean", "drifted", "failed" or "skipped", and Reason is the cause of the last two.
	Status  string    `json:"status"`
	Reason  string    `json:"reason,omitempty"`
	Checked time.Time `json:"checked"`
	// Run is the check's plan, or the apply that cleared the drift.
	Run string `json:"run,omitempty"`
	// Found outlasts checks that fail or are skipped.
	Found *FoundDrift `json:"found,omitempty"`
}

// FoundDrift is from the last check that had changes.
type FoundDrift struct {
	Counts stack.Counts `json:"counts"`
	Since  time.Time    `json:"since"`
	Run    string       `json:"run"`
}

// LastApply outlasts its run's record.
type LastApply struct {
	Run     string    `json:"run"`
	Pull    PullRef   `json:"pull"`
	By      string    `json:"by,omitempty"`
	At      time.Time `json:"at"`
	Outcome string    `json:"outcome"`
}

// JobRun is an entry of the ledger.
type JobRun struct {
	Stack   string           `json:"stack"`
	Address string           `json:"address"`
	Commit  string           `json:"commit"`
	Pull    PullRef          `json:"pull"`
	By      string           `json:"by,omitempty"`
	Run     string           `json:"run"`
	At      time.Time        `json:"at"`
	Outcome stack.JobOutcome `json:"outcome"`
}

// FreezeOrder freezes or unfreezes all applies.
type FreezeOrder struct {
	// Frozen must be given, so that a misspelt request does not end a freeze.
	Frozen *bool  `json:"frozen"`
	Reason string `json:"reason,omitempty"`
}
