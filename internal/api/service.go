// Package api is what Sluice shows to people and lets them do, as the types of
// /api/v1. The server implements it; the pages and the command line use it.
// All text in it is plain, masked, and possibly foreign.
package api

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/sluice/sluice/vcs"
)

// Errors that wrap one of these are worded for the user.
var (
	ErrNotFound = errors.New("not found")
	// ErrInvalid is for a request that makes no sense.
	ErrInvalid = errors.New("invalid request")
	// ErrConflict is for one that cannot be granted as things stand.
	ErrConflict = errors.New("not possible now")
)

// Error is a refusal of one of those kinds.
type Error struct {
	Kind    error  `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Kind }

// Status is the HTTP status that goes with the refusal.
func (e *Error) Status() int {
	switch {
	case errors.Is(e.Kind, ErrNotFound):
		return http.StatusNotFound
	case errors.Is(e.Kind, ErrConflict):
		return http.StatusConflict
	}
	return http.StatusBadRequest
}

// Service is a running Sluice. It checks no rights: callers pass on who has signed in.
type Service interface {
	Overview(ctx context.Context) (Overview, error)
	// Locks are those that are held, the oldest first.
	Locks(ctx context.Context) ([]Lock, error)
	// Pulls are those that Sluice is not through with.
	Pulls(ctx context.Context) ([]PullSummary, error)
	Pull(ctx context.Context, id vcs.PullID) (Pull, error)
	// Repos are "host/owner/name" of those with known stacks, sorted.
	Repos(ctx context.Context) ([]string, error)
	// Stacks are one repository's, or for "" those of all, sorted by repository and name.
	Stacks(ctx context.Context, repo string) ([]Stack, error)
	// Ledger has a state's job runs, the newest first.
	Ledger(ctx context.Context, state string) ([]JobRun, error)
	Runs(ctx context.Context, filter RunFilter) (Page[RunSummary], error)
	Audit(ctx context.Context, filter AuditFilter) (Page[AuditEntry], error)
	Deliveries(ctx context.Context, paging Paging) (Page[Delivery], error)
	Freeze(ctx context.Context) (Freeze, error)

	Run(ctx context.Context, id string) (Run, error)
	// Plan takes the ID of a plan, or of its apply.
	Plan(ctx context.Context, id string, filter PlanFilter) (Plan, error)
	// Progress has the resources that an apply has begun or will.
	Progress(ctx context.Context, id string) ([]ResourceProgress, error)
	// Log returns whole lines from a byte offset on. A negative one counts from the end.
	Log(ctx context.Context, id string, offset int64) (LogChunk, error)
	// LogBefore returns the last lines that start before offset.
	LogBefore(ctx context.Context, id string, offset int64) (LogChunk, error)
	// FollowLog passes on chunks from offset until the run has ended, emit fails or ctx ends.
	FollowLog(ctx context.Context, id string, offset int64, emit func(LogChunk) error) error
	// SearchLog finds the first lines that hold text, whatever its case.
	SearchLog(ctx context.Context, id, text string) (LogMatches, error)
	// OpenLog returns all of the log as far as it is written.
	OpenLog(ctx context.Context, id string) (io.ReadCloser, error)

	// These are for admins.
	ReleaseLock(ctx context.Context, by string, release Release) (Receipt, error)
	CancelRun(ctx context.Context, by, id string) (Receipt, error)
	SetFreeze(ctx context.Context, by string, frozen bool, reason string) (Freeze, error)
}

// Paging picks a page of a list whose newest entry comes first.
type Paging struct {
	// Before is the Next of the page before.
	Before string `query:"before"`
	// Limit is 50 if zero, and at most 500.
	Limit int `query:"limit"`
}

// Page is part of a list.
type Page[T any] struct {
	Items []T `json:"items"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Receipt answers an order.
type Receipt struct {
	// Done is false if it waits behind the pull request's earlier events.
	Done    bool   `json:"done"`
	Message string `json:"message"`
}
