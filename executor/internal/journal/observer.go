package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/sensitive"
)

// turnPatience is mostly a millisecond's wait, but the engine holds its events back while it saves the state.
const turnPatience = 5 * time.Second

// Watches picks every change.
func (*Writer) Watches(_, _ string) bool { return true }

// Before returns once the call is on disk.
func (w *Writer) Before(_ context.Context, change *relay.Change) error {
	c := &callRecord{Type: change.Type, Action: actionOf(change), Fits: w.catalog.fitting(change)}
	planned, changes := decoded(change.Planned), w.catalog.changesOf(c.Fits)
	w.learn(change.Type, planned, changes)
	if c.Action == tfjson.ActionCreate {
		c.Planned = describe(planned, changes, w.masker.Mask)
	}
	w.mu.Lock()
	c.Number = len(w.ledger.calls) + 1
	w.addLocked(record{Call: c})
	err := w.err
	if err == nil {
		w.open[change] = w.ledger.calls[c.Number-1]
	}
	w.mu.Unlock()
	if err == nil {
		err = w.secure()
	}
	if err != nil {
		return fmt.Errorf("cannot write the apply's journal: %w", err)
	}
	return nil
}

// After returns once the answer is on disk, and the engine's next word on it can
// mean no other. It never fails, for that would taint a sound object: if the
// answer cannot be written, the engine's copy is the only one.
func (w *Writer) After(ctx context.Context, change *relay.Change, reply relay.Reply) error {
	w.mu.Lock()
	c := w.open[change]
	w.mu.Unlock()
	answer, err := w.answerTo(c.callRecord, change, reply)
	if err == nil {
		w.add(record{Answer: answer})
		_ = w.secure() // The next change is refused.
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = cmp.Or(w.err, err)
	delete(w.open, change)
	w.announce()
	w.awaitTurn(ctx, c)
	if c.step == nil && !w.ledger.exited {
		w.turns[c] = time.Now().Add(w.patience)
		w.addLocked(record{Handed: c.Number})
	}
	return nil
}

// Unanswered ends a call that got no answer.
func (w *Writer) Unanswered(change *relay.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if c := w.open[change]; c != nil {
		delete(w.open, change)
		w.addLocked(record{Lost: c.Number})
	}
}

// awaitTurn waits until the engine has named the address of every answer that could be taken for this one.
func (w *Writer) awaitTurn(ctx context.Context, c *call) {
	for c.step == nil && !w.ledger.exited && w.err == nil && ctx.Err() == nil {
		maps.DeleteFunc(w.turns, func(other *call, end time.Time) bool { return !other.awaited() || time.Now().After(end) })
		var until time.Time
		for other, end := range w.turns {
			if c.rivals(other) {
				until = end
			}
		}
		if until.IsZero() {
			return
		}
		waiting, cancel := context.WithDeadline(ctx, until)
		w.awaitChange(waiting)
		cancel()
	}
}

func (w *Writer) answerTo(c callRecord, change *relay.Change, reply relay.Reply) (*answerRecord, error) {
	object, private := cty.UnknownAsNull(reply.New), reply.Private
	// The engine does not take a failure's word that the object is gone.
	if reply.Failed && object.IsNull() {
		object, private, reply.Identity = change.Prior, change.Private, change.Identity
	}
	a := &answerRecord{Call: c.Number, Failed: reply.Failed, Private: private, SchemaVersion: change.SchemaVersion}
	var priorErr, newErr, identityErr, pathsErr error
	a.Prior, priorErr = encoded(change.Prior, change.Schema)
	a.New, newErr = encoded(object, change.Schema)
	if identity := reply.Identity; !object.IsNull() && !identity.Value.IsNull() {
		a.Identity, identityErr = encoded(identity.Value, identity.Value.Type())
		a.IdentitySchemaVersion = identity.SchemaVersion
	}

	values, changes := decoded(object), w.catalog.changesOf(c.Fits)
	w.learn(change.Type, values, changes)
	a.ID, _ = follow(values, "id").(string)
	if c.Action == tfjson.ActionCreate {
		a.Made = describe(values, changes, w.masker.Mask)
	}
	var marks []any
	for _, planned := range changes {
		marks = append(marks, planned.AfterSensitive)
		if afterSecret, replaces := w.catalog.replacing[planned]; replaces {
			marks = append(marks, lostMarks(decoded(change.Planned), planned.AfterUnknown, func(text string) bool { return afterSecret || w.masker.Holds(text) }))
		}
	}
	if paths := sensitivePaths(object, marks, nil); len(paths) > 0 {
		a.Sensitive, pathsErr = json.Marshal(paths)
	}
	return a, errors.Join(priorErr, newErr, identityErr, pathsErr, w.key.seal(a.secrets()...))
}

func (w *Writer) learn(resourceType string, values any, changes []*tfjson.Change) {
	for _, change := range changes {
		sensitive.Object{Type: resourceType, Values: values, Marks: change.AfterSensitive}.Learn(w.masker)
	}
}

// encoded spells an object as a state file does.
func encoded(object cty.Value, schema cty.Type) (json.RawMessage, error) {
	if object.IsNull() {
		return nil, nil
	}
	return ctyjson.Marshal(cty.UnknownAsNull(object), schema)
}

// decoded gives an object the form that it has in a plan's JSON.
func decoded(object cty.Value) (values any) {
	object = cty.UnknownAsNull(object)
	if text, err := encoded(object, object.Type()); err == nil {
		values = sensitive.Decode(text)
	}
	return values
}
