// Package retry repeats what may fail for a while.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Policy spaces out attempts.
type Policy struct {
	// First is the first delay. Each later one is twice the last, up to Max; with no Max, all are alike.
	First, Max time.Duration
	// Tries limits the attempts, unless it is zero.
	Tries uint
}

// Delays returns the policy's delays in order, for a caller that does its own waiting.
func (p Policy) Delays() func() time.Duration { return p.backOff().NextBackOff }

func (p Policy) backOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: p.First, Multiplier: 2, MaxInterval: max(p.First, p.Max)}
}

// Do makes a call at least once, and repeats it while its error is transient. It
// returns the last error, or the cause of ctx if that ends before another attempt.
func (p Policy) Do(ctx context.Context, transient func(error) bool, call func() error) error {
	final, err := backoff.Retry(ctx, func() (final, again error) {
		err := call()
		if err != nil && transient(err) {
			return nil, err
		}
		return err, nil
	}, backoff.WithBackOff(p.backOff()), backoff.WithMaxTries(p.Tries), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return err
	}
	return final
}

// Sleep returns the cause of ctx if that has ended by then, or ends first.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
