// Package progress records how far an apply is with each resource, for people
// to watch. Unlike the journal it is not flushed, and nothing depends on it.
package progress

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/engine"
)

const (
	formatVersion = 1
	maxRecord     = 1 << 20
)

// The states of a resource.
const (
	Pending = "pending"
	Running = "running"
	Done    = "done"
	Failed  = "failed"
)

// Resource is how far an apply is with one address.
type Resource struct {
	Address, Action, State string
	Started, Ended         time.Time
}

// record is one line of the file. The first has only the version.
type record struct {
	Version int       `json:"version,omitempty"`
	Address string    `json:"address,omitempty"`
	Action  string    `json:"action,omitempty"`
	State   string    `json:"state,omitempty"`
	At      time.Time `json:"at,omitzero"`
}

var states = map[engine.EventKind]string{engine.ApplyStart: Running, engine.ApplyComplete: Done, engine.ApplyErrored: Failed}

var actions = []tfjson.Action{tfjson.ActionCreate, tfjson.ActionUpdate, tfjson.ActionDelete, tfjson.ActionRead}

// Step is one create, update or delete that a plan has for an address.
type Step struct{ Address, Action string }

// Begin writes the planned steps, and returns the function that notes an event.
// It gives up at the first write that fails.
func Begin(to io.Writer, steps []Step, mask func(string) string) func(engine.Event) {
	out := bufio.NewWriter(to)
	encoder := json.NewEncoder(out)
	_ = encoder.Encode(record{Version: formatVersion})
	for _, step := range steps {
		_ = encoder.Encode(record{Address: mask(step.Address), Action: step.Action, State: Pending})
	}
	_ = out.Flush()
	return func(event engine.Event) {
		if state, ok := states[event.Kind]; ok && slices.Contains(actions, event.Action) {
			_ = encoder.Encode(record{Address: mask(event.Address), Action: string(event.Action), State: state, At: time.Now()})
			_ = out.Flush()
		}
	}
}

// Read returns the resources in the plan's order. One with several steps, as in a
// replacement, is done after the last, and pending between them.
func Read(from io.Reader) ([]Resource, error) {
	type tally struct{ at, left, running int }
	var resources []Resource
	tallies := map[string]*tally{}
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxRecord)
	for lines.Scan() {
		var r record
		if json.Unmarshal(lines.Bytes(), &r) != nil {
			break // It is being written, or was when the apply died.
		}
		if r.Version > formatVersion {
			return nil, fmt.Errorf("it has format %d, from a newer Sluice", r.Version)
		}
		if r.Address == "" {
			continue
		}
		t := tallies[r.Address]
		if t == nil {
			t = &tally{at: len(resources)}
			tallies[r.Address], resources = t, append(resources, Resource{Address: r.Address, Action: r.Action})
		}
		resource := &resources[t.at]
		switch r.State {
		case Pending:
			if t.left++; r.Action != resource.Action && (r.Action == "create" || resource.Action == "create") {
				resource.Action = "replace"
			}
		case Running:
			if t.running++; resource.Started.IsZero() {
				resource.Started = r.At
			}
		default:
			t.left, t.running = t.left-1, max(0, t.running-1)
		}
		switch {
		case r.State == Failed || resource.State == Failed:
			resource.State, resource.Ended = Failed, r.At
		case t.running > 0:
			resource.State, resource.Ended = Running, time.Time{}
		case t.left > 0:
			resource.State = Pending
		default:
			resource.State, resource.Ended = Done, r.At
		}
	}
	return resources, lines.Err()
}
