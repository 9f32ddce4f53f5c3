package store

import (
	"time"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

// EventKind says why a pull request needs a look.
type EventKind string

// The kinds of event.
const (
	// Changed is a webhook about the pull request or its reviews.
	Changed EventKind = "changed"
	// Commented is a webhook about a new comment.
	Commented EventKind = "commented"
	// Swept is the periodic comparison with the forge.
	Swept EventKind = "swept"
	// Recheck is a decision's own request for fresh facts.
	Recheck EventKind = "recheck"
	// LockChanged comes from another pull request's decision.
	LockChanged EventKind = "lock-changed"
	// ApplyReady means that an apply has its slot and asks whether to start.
	ApplyReady EventKind = "apply-ready"
	// AdminActed is an admin's action from the pages or the API.
	AdminActed EventKind = "directed"
	// RunEnded means that a run's result is stored.
	RunEnded EventKind = "run-ended"
)

// Event is an entry of a pull request's inbox.
type Event struct {
	Seq  uint64    `json:"-"`
	Kind EventKind `json:"kind"`
	// At is when Sluice received the event.
	At      time.Time    `json:"at"`
	Head    string       `json:"head,omitempty"`
	Comment *vcs.Comment `json:"comment,omitempty"`
	Run     string       `json:"run,omitempty"`
	// Delivery is the Seq of the webhook's record.
	Delivery    uint64       `json:"delivery,omitempty"`
	AdminAction *AdminAction `json:"directive,omitempty"`
}

// AdminAction asks to release the lock on Unlock, or to cancel the run Cancel.
type AdminAction struct {
	By     string        `json:"by"`
	Unlock stack.StateID `json:"unlock,omitempty"`
	Cancel string        `json:"cancel,omitempty"`
	Note   string        `json:"note,omitempty"`
}
