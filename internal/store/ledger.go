package store

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// JobRun is an entry of the ledger: one run of one one-shot job.
type JobRun struct {
	stack.JobRecord
	State  stack.StateID `json:"state"`
	Stack  string        `json:"stack"`
	Commit string        `json:"commit"`
	Pull   vcs.PullID    `json:"pull"`
	// By commented plan --jobs, or else apply. It is empty if nobody had to.
	By string `json:"by,omitempty"`
	// Run is the apply, which began At.
	Run string    `json:"run"`
	At  time.Time `json:"at"`
}

// Undone reports whether the job is not known to have finished.
func (r JobRun) Undone() bool { return r.Outcome != stack.JobDone }

// LastRuns returns each job's newest run that began, from a ledger.
func LastRuns(ledger []JobRun) map[string]JobRun {
	last := map[string]JobRun{}
	for _, run := range ledger {
		if run.Outcome != stack.JobNotStarted {
			last[run.Address] = run
		}
	}
	return last
}
