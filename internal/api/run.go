package api

import (
	"time"

	"github.com/sluice/sluice/internal/plandiff"
)

// Run is one run in full.
type Run struct {
	RunSummary
	Commit string `json:"commit"`
	// Engine is like "terraform 1.9.8", once the run has ended.
	Engine string   `json:"engine,omitempty"`
	Flags  []string `json:"flags,omitempty"`
	// Plan is the run whose plan an apply applies.
	Plan string `json:"plan,omitempty"`
	// Stopping is set from an order to cancel until the run's end.
	Stopping bool     `json:"stopping,omitempty"`
	Error    string   `json:"error,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Phases has only the queue until the run has ended.
	Phases []Phase `json:"phases"`
}

// Phase is a part of a run, such as "queue", "checkout", "init" or "plan".
type Phase struct {
	Name    string  `json:"name"`
	Seconds float64 `json:"seconds"`
}

type (
	// PlanFilter picks a plan's changes.
	PlanFilter = plandiff.Filter
	// Plan is part of a plan's changes.
	Plan = plandiff.Page
	// ResourceChange is what a plan does to a resource or an output.
	ResourceChange = plandiff.Change
)

// ProgressStates are the values of ResourceProgress.State. Once the apply has
// ended, what was pending is "skipped", or "partial" if half of a replacement was
// done, and what was running is "unknown". After an interruption, what was
// pending is "unknown" too, unless the journal tells.
var ProgressStates = []string{"failed", "unknown", "partial", "running", "pending", "skipped", "done"}

// ResourceProgress is how far an apply is with one resource.
type ResourceProgress struct {
	Address string    `json:"address"`
	Action  string    `json:"action"`
	State   string    `json:"state"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
}

// LogChunk is about 64 KiB of a log at most, in whole lines without terminal escapes.
type LogChunk struct {
	Text string `json:"text"`
	// Offset is where it starts and Next where the following one does. They count
	// the stored bytes, not those of Text.
	Offset int64 `json:"offset"`
	Next   int64 `json:"next"`
	// Size is the whole log's, so far.
	Size int64 `json:"size"`
	// Ended is set if nothing will follow.
	Ended bool `json:"ended"`
}

// LogMatches are the lines that a search has found.
type LogMatches struct {
	Lines []LogLine `json:"lines"`
	// More is set if there are others.
	More bool `json:"more"`
}

// LogLine is one line of a log, or the part of a long one that matches.
type LogLine struct {
	Offset int64  `json:"offset"`
	Text   string `json:"text"`
}
