package jobwatch

import (
	"context"
	"errors"
	"slices"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/internal/stack"
)

func step(kind engine.EventKind, action tfjson.Action) engine.Event {
	return engine.Event{Kind: kind, Address: "job", Action: action}
}

var (
	creating, created, notCreated = step(engine.ApplyStart, "create"), step(engine.ApplyComplete, "create"), step(engine.ApplyErrored, "create")
	deleting, deleted, notDeleted = step(engine.ApplyStart, "delete"), step(engine.ApplyComplete, "delete"), step(engine.ApplyErrored, "delete")
	notProvisioned, interrupt     = step(engine.ProvisionErrored, ""), engine.Event{Kind: engine.Interrupt}
)

func after(action stack.JobAction, events ...engine.Event) *Watch {
	w := New([]stack.PlannedJob{{Address: "job", Gated: true, Action: action}, {Address: "held", Action: stack.JobHold}})
	for _, event := range events {
		w.Note(event)
	}
	return w
}

func TestOutcomes(t *testing.T) {
	blamed := engine.Event{Kind: engine.Diagnostic, Address: "job", Diagnostic: tfjson.Diagnostic{Summary: vanishedSummary}}
	for want, stories := range map[stack.JobOutcome][][]engine.Event{
		stack.JobNotStarted:  {{}, {deleting, deleted}, {deleting, notProvisioned, notDeleted}},
		stack.JobDone:        {{deleting, deleted, creating, created}, {creating, created, deleting, notProvisioned, notDeleted}, {creating, interrupt, created}},
		stack.JobFailed:      {{creating, notCreated, interrupt}, {creating, notProvisioned, created}},
		stack.JobInterrupted: {{creating}, {creating, deleting, deleted}, {creating, interrupt, notCreated}, {creating, interrupt, notProvisioned, created}},
		stack.JobUnknown:     {{creating, notCreated, blamed}},
	} {
		for i, events := range stories {
			if got := after(stack.JobRun, events...).Records(); !slices.Equal(got, []stack.JobRecord{{Address: "job", Gated: true, Outcome: want}}) {
				t.Errorf("story %d of %s gave %v", i, want, got)
			}
		}
	}
}

func TestRemoved(t *testing.T) {
	for i, test := range []struct {
		watch          *Watch
		whole, removed bool
	}{
		{after(stack.JobCleanUp, deleting, deleted), false, true},
		{after(stack.JobDestroy), true, true},
		{after(stack.JobDestroy), false, false},
		{after(stack.JobDestroy, deleting, deleting, deleted, notDeleted), false, false},
		{after(stack.JobRun, deleting, deleted), true, false},
	} {
		if got := test.watch.Removed(test.whole); slices.Equal(got, []string{"job"}) != test.removed || len(got) > 1 {
			t.Errorf("case %d gave %q", i, got)
		}
	}
}

func TestChecker(t *testing.T) {
	object := func(name, id string) cty.Value {
		return cty.ObjectVal(map[string]cty.Value{"name": cty.StringVal(name), "id": cty.StringVal(id)})
	}
	var changes []*tfjson.ResourceChange
	for _, name := range []string{"job", "other"} {
		changes = append(changes, &tfjson.ResourceChange{Address: name, Mode: tfjson.ManagedResourceMode, Type: "x", ProviderName: "p", Change: &tfjson.Change{
			Actions: tfjson.Actions{tfjson.ActionCreate}, After: map[string]any{"name": name},
		}})
	}
	none := cty.NullVal(object("", "").Type())
	for name, test := range map[string]struct {
		planned                   string
		state                     cty.Value
		failed, exists            bool
		readErr                   error
		refused, unknown, doubted bool
	}{
		"still there":      {planned: "job", state: object("job", "1"), exists: true},
		"gone":             {planned: "job", state: object("job", "1"), refused: true, unknown: true},
		"no state":         {planned: "job", state: none, exists: true, refused: true, unknown: true},
		"no id":            {planned: "job", state: object("job", ""), exists: true, refused: true, unknown: true},
		"failed anyway":    {planned: "job", state: none, failed: true},
		"not a job":        {planned: "other", state: none},
		"unlike any plan":  {planned: "strange", state: none, refused: true},
		"cannot be looked": {planned: "job", state: object("job", "1"), readErr: errors.New("no route"), doubted: true},
	} {
		w, doubted := after(stack.JobRun), false
		c := w.Checker(changes, func(string) bool { return true }, func(string, error) { doubted = true })
		err := c.After(t.Context(), &relay.Change{Provider: "p", Type: "x", Prior: none, Planned: object(test.planned, "")}, relay.Reply{
			New: test.state, Failed: test.failed, Exists: func(context.Context) (bool, error) { return test.exists, test.readErr },
		})
		if (err != nil) != test.refused || (len(w.Vanished()) > 0) != test.unknown || doubted != test.doubted {
			t.Errorf("%s gave %v, with %q vanished and doubted %t", name, err, w.Vanished(), doubted)
		}
	}
}

func TestAFailedPostconditionFailsItsJob(t *testing.T) {
	w := New([]stack.PlannedJob{{Address: "module.m.a.job[0]", Action: stack.JobRun}, {Address: "a.other", Action: stack.JobRun}})
	for _, address := range []string{"module.m.a.job[0]", "a.other"} {
		w.Note(engine.Event{Kind: engine.ApplyStart, Address: address, Action: "create"})
		w.Note(engine.Event{Kind: engine.ApplyComplete, Address: address, Action: "create"})
	}
	w.Note(engine.Event{Kind: engine.Diagnostic, Diagnostic: tfjson.Diagnostic{
		Summary: "Resource postcondition failed", Snippet: &tfjson.DiagnosticSnippet{Context: new(`resource "a" "job"`)},
	}})
	if got := w.Records(); got[0].Outcome != stack.JobFailed || got[1].Outcome != stack.JobDone {
		t.Errorf("the records are %v", got)
	}
}
