package transport

import (
	"context"
	"time"

	"github.com/sluice/sluice/vcs"
)

const (
	firstPollPause = 100 * time.Millisecond
	// Six doubling pauses come to 6.3 s.
	pollPauses = 6
)

// Poll reads something that the forge works out in the background, until it has
// settled or a few seconds have passed. It gives the last result either way.
func Poll[T any](ctx context.Context, read func() (T, error), settled func(T, error) bool) (T, error) {
	value, err := read()
	for i := 0; i < pollPauses && !settled(value, err); i++ {
		if err := pause(ctx, firstPollPause<<i); err != nil {
			return value, err
		}
		value, err = read()
	}
	return value, err
}

func pause(ctx context.Context, wait time.Duration) error {
	if wait <= 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return &vcs.UnavailableError{Err: ctx.Err()}
	}
}
