package server

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/vcs"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = time.Minute
)

// backoff spaces out the attempts at something that fails.
type backoff struct {
	// refusals counts the failures that were no outage.
	failures, refusals int
	next               time.Time
}

// fail sets the next attempt, to when the forge asked for it if it did.
func (b *backoff) fail(err error) {
	b.next = time.Now().Add(min(firstRetry<<min(b.failures, 10), lastRetry))
	b.failures++
	if !unavailable(err) {
		b.refusals++
	}
	if down, ok := errors.AsType[*vcs.UnavailableError](err); ok && down.RetryAt.After(b.next) {
		b.next = down.RetryAt
	}
}

func (b *backoff) due() bool { return !time.Now().Before(b.next) }

// unavailable reports whether a failure may pass by itself.
func unavailable(err error) bool {
	_, down := errors.AsType[*vcs.UnavailableError](err)
	_, unstored := errors.AsType[storeError](err)
	return down || unstored || errors.Is(err, context.Canceled)
}

// pause waits until a time, a kick, or the end of ctx.
func pause(ctx context.Context, until time.Time, kicks <-chan struct{}) {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-kicks:
	case <-ctx.Done():
	}
}
