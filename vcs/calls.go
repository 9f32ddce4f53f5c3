package vcs

import (
	"context"
	"time"
)

// Call is one finished request to a forge's API.
type Call struct {
	// Forge is as Traits.Name.
	Forge string
	// Status is zero if no answer came.
	Status int
	Took   time.Duration
	// Allowance is nil if the answer tells of no rate limit.
	Allowance *Allowance
}

// Allowance is what is left of a rate limit.
type Allowance struct {
	// Resource is "rest" or "graphql".
	Resource string
	// Limit and Reset are zero if the forge does not tell them.
	Remaining, Limit int
	Reset            time.Time
}

type callObserverKey struct{}

// ObserveCalls has observe told of every call that is made under the context it gives.
func ObserveCalls(ctx context.Context, observe func(Call)) context.Context {
	return context.WithValue(ctx, callObserverKey{}, observe)
}

// ReportCall is for adapters: it tells the context's observer, if there is one.
func ReportCall(ctx context.Context, call Call) {
	if observe, ok := ctx.Value(callObserverKey{}).(func(Call)); ok {
		observe(call)
	}
}
