package store

import (
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/vcs"
)

// Run is one plan, apply, inspection or recovery of one stack.
type Run struct {
	Spec runspec.Spec `json:"spec"`
	// Pull has the number zero for a run of no pull request, such as a check for Drift.
	Pull  vcs.PullID  `json:"pull"`
	Drift *DriftCheck `json:"drift,omitempty"`
	// By is who asked for the run; empty if it is automatic.
	By      string    `json:"by,omitempty"`
	Created time.Time `json:"created"`
	// Started is, for an apply, written before the apply may begin.
	Started time.Time       `json:"started,omitzero"`
	Ended   time.Time       `json:"ended,omitzero"`
	Result  *runspec.Result `json:"result,omitempty"`

	// Stop asks for the run to end early, or not to start.
	Stop bool `json:"stop,omitempty"`
	// Dropped says that the run's working directory is no longer needed, and
	// Cleaned that it is gone.
	Dropped bool `json:"dropped,omitempty"`
	Cleaned bool `json:"cleaned,omitempty"`
}
