package vcs

import (
	"errors"
	"time"
)

// Errors that callers tell apart.
var (
	ErrSignature = errors.New("the webhook's signature does not match the configured secret")
	ErrMalformed = errors.New("malformed webhook")
	ErrNotFound  = errors.New("not found")
	ErrHeadMoved = errors.New("the pull request's head has moved")
)

// IgnoredError marks a valid webhook that Sluice has no use for.
type IgnoredError struct {
	Reason string
}

func (e *IgnoredError) Error() string { return "ignored: " + e.Reason }

// UnavailableError marks a failure that may pass: the forge is down, busy, or
// limits the rate of calls.
type UnavailableError struct {
	// RetryAt is when the forge asked to be called again; zero if it did not.
	RetryAt time.Time
	Err     error
}

func (e *UnavailableError) Error() string { return e.Err.Error() }

func (e *UnavailableError) Unwrap() error { return e.Err }
