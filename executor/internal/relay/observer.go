package relay

import (
	"context"

	"github.com/zclconf/go-cty/cty"
)

// Observer is shown each create, update and delete. Its methods are called
// concurrently, and the change waits for them. Their errors go to the user, with
// the first line as the diagnostic's summary.
type Observer interface {
	// Watches picks the changes to be shown. Others are not even decoded.
	Watches(provider, resourceType string) bool
	// Before precedes the provider. After an error the provider is not asked.
	Before(ctx context.Context, change *Change) error
	// After gets the same pointer, before the engine gets the reply. An error is
	// added to that, so the engine keeps the new state and taints what was
	// created. It is not called if the provider gave no reply that can be read.
	// It is called even if the engine has died, and its context does not end with that.
	After(ctx context.Context, change *Change, reply Reply) error
}

// mourner is an Observer that is told of each change for which it gets no After.
type mourner interface {
	// Unanswered precedes the engine's error. The change may have been made.
	Unanswered(change *Change)
}

// Change is a request to a provider. Sensitive values are in clear.
type Change struct {
	// Provider is a source address.
	Provider, Type string
	SchemaVersion  int64
	// Schema is the type with which the engine encodes the objects.
	Schema cty.Type
	// Prior is null for a create, and Planned for a delete.
	Prior, Planned cty.Value
	Private        []byte
	Identity       Identity
}

// Identity is what newer providers tell a remote object by.
type Identity struct {
	// Value is null where there is none.
	Value         cty.Value
	SchemaVersion int64
}

// Reply is a provider's answer to a Change.
type Reply struct {
	New      cty.Value
	Private  []byte
	Identity Identity
	// Failed is set if it has an error diagnostic, or an earlier observer has added one. An object may exist even so.
	Failed bool
	// Exists asks the provider for the new object, as a refresh would. It is good until After returns.
	Exists func(context.Context) (bool, error)
}

// Observe adds an observer, after those that there are.
func (r *Relay) Observe(observer Observer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observers = append(r.observers, observer)
}

func (r *Relay) observing() []Observer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.observers
}
