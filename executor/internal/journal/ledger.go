package journal

import (
	"slices"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/engine"
)

// ledger is what the records so far add up to. The writer and the reader keep
// the same one, so a tie is on record as soon as what proves it is.
type ledger struct {
	header Header
	steps  []*step
	edits  []plannedStep
	alike  map[int][]*step
	named  map[name]*namesakes
	calls  []*call
	// loose are the calls that are tied to no step.
	loose []*call

	entries              int
	firstEvent, lastSign time.Time
	exited               bool
}

// name is all that an event says of its step.
type name struct {
	address string
	action  tfjson.Action
}

// namesakes are several only where an address has deposed objects to delete.
type namesakes struct {
	steps             []*step
	starts, completes int
}

type step struct {
	plannedStep
	call *call
	// These are what the events say. heard is set once the engine is past the provider's answer.
	started, heard, completed, errored, provisionerFailed bool
	made                                                  description
	// presumed is set if its start may be among records that are missing.
	presumed bool
	// causes are the loose calls of which one was heard.
	causes []*call
	// end is the entry in which it was heard.
	end int
}

type call struct {
	callRecord
	candidates   []*step
	step         *step
	answer       *answerRecord
	handed, lost bool
	// end is the entry of its answer.
	end int
}

func newLedger(first opening) *ledger {
	l := &ledger{header: first.Header, edits: first.Edits, alike: map[int][]*step{}, named: map[name]*namesakes{}, lastSign: first.Began}
	for _, planned := range first.Steps {
		s, key := &step{plannedStep: planned}, name{planned.Address, planned.Action}
		if l.named[key] == nil {
			l.named[key] = &namesakes{}
		}
		l.steps, l.alike[s.Like], l.named[key].steps = append(l.steps, s), append(l.alike[s.Like], s), append(l.named[key].steps, s)
	}
	return l
}

// admits reports whether a record refers only to calls that there are.
func (l *ledger) admits(r record) bool {
	known := func(number int) bool { return number >= 1 && number <= len(l.calls) }
	return (r.Call == nil || r.Call.Number == len(l.calls)+1) && (r.Answer == nil || known(r.Answer.Call)) &&
		(r.Handed == 0 || known(r.Handed)) && (r.Lost == 0 || known(r.Lost))
}

func (l *ledger) enter(r record) {
	l.entries++
	l.lastSign = r.At
	if l.firstEvent.IsZero() && (r.Call != nil || r.Event != nil) {
		l.firstEvent = r.At
	}
	switch {
	case r.Call != nil:
		c := &call{callRecord: *r.Call, candidates: l.free(r.Call.Fits)}
		l.calls, l.loose = append(l.calls, c), append(l.loose, c)
	case r.Answer != nil:
		c := l.calls[r.Answer.Call-1]
		c.answer, c.end = r.Answer, l.entries
	case r.Handed != 0:
		l.calls[r.Handed-1].handed = true
	case r.Lost != 0:
		l.calls[r.Lost-1].lost = true
	case r.Event != nil:
		l.enterEvent(*r.Event)
	case r.Exited:
		l.exited = true
	default:
		return
	}
	l.eliminate()
}

// free returns the steps of these kinds that a new call can be.
func (l *ledger) free(likes []int) []*step {
	var steps []*step
	for _, like := range likes {
		for _, s := range l.alike[like] {
			if s.call == nil && !s.heard {
				steps = append(steps, s)
			}
		}
	}
	return steps
}

func (l *ledger) enterEvent(e eventRecord) {
	provisioning := e.Kind == engine.ProvisionStart || e.Kind == engine.ProvisionErrored
	if provisioning {
		e.Action = tfjson.ActionCreate
	}
	group := l.named[name{e.Address, e.Action}]
	switch {
	case group == nil:
		return
	case len(group.steps) > 1:
		group.enter(e, l.entries)
		return
	}
	s := group.steps[0]
	// Provisioners before the start of a create are those of a delete.
	if provisioning && !s.started {
		return
	}
	s.started = true
	s.provisionerFailed = s.provisionerFailed || e.Kind == engine.ProvisionErrored
	s.errored = s.errored || e.Kind == engine.ApplyErrored
	if e.Kind == engine.ApplyComplete {
		s.completed, s.made = true, e.Made
	}
	if e.Kind != engine.ApplyStart && !s.heard {
		s.heard, s.end = true, l.entries
		l.explain(s, e)
	}
}

// enter takes the event of one of several deletes. Only a start names its object.
func (g *namesakes) enter(e eventRecord, entry int) {
	switch e.Kind {
	case engine.ApplyStart:
		g.starts++
		for _, s := range g.steps {
			s.started = s.started || e.ID == "" || s.PriorID == "" || e.ID == s.PriorID
		}
	case engine.ApplyComplete:
		g.completes++
	default:
	}
	started := slices.DeleteFunc(slices.Clone(g.steps), func(s *step) bool { return !s.started })
	if g.completes == g.starts && g.starts == len(started) {
		for _, s := range started {
			if !s.heard {
				s.heard, s.completed, s.end = true, true, entry
			}
		}
	}
}
