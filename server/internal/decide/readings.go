package decide

import (
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
)

// readState takes in what a run's state has said of itself, and works out which other addresses may lead to it.
//
// Two addresses with one lineage hold one state, or a state and its copy. They count as one if they hold
// the same objects, or if a change has just pointed a stack at one of them, until their serials tell them apart.
func (d *decision) readState(s *store.Stack, run store.Run) {
	result, applied := run.Result, run.Spec.Op == runspec.Apply
	if applied && (result.Snapshot == nil || run.Spec.State != s.State) {
		return
	}
	pointed := !result.LocalState && d.pointsAnew(s)
	s.Snapshot, s.Unreadable = result.Snapshot, result.Snapshot == nil && pointed && result.Plan != nil
	if s.Snapshot == nil {
		return
	}
	address := d.readingAt(s.Declared, "")
	// Some backends write an empty state as soon as they are asked for one.
	address.LacksOutputs = result.Plan != nil && result.Plan.Counts.Outputs > 0 &&
		(s.Snapshot.Lineage == "" || result.Resources == 0 && result.Plan.Counts.Add > 0)
	if s.Snapshot.Lineage == "" {
		d.putReading(address)
		return
	}

	reading := d.readingAt(s.State, s.Snapshot.Lineage)
	// The same settings can lead elsewhere, as through a profile or a proxy that the code picks.
	replaced := slices.ContainsFunc(d.readingsAt(s.State), func(other store.Reading) bool { return other.Owned && other.Lineage != "" })
	doubted := !reading.Owned && !result.LocalState && (pointed || replaced || address.InDoubt)
	if !run.Started.Before(reading.From) {
		reading.Snapshot, reading.From, reading.To = *s.Snapshot, run.Started, run.Ended
	}
	hasResources := result.Resources > 0 && !applied
	// An apply has met the guards of all who were in question, but only a default branch can make the state a stack's own.
	settled := applied && len(d.tx.GuardsOn(s.State)) > 0
	reading.InDoubt = !settled && (reading.InDoubt || doubted && hasResources)
	reading.Owned = reading.Owned || applied || !pointed
	if !result.LocalState {
		d.compareReadings(&reading, hasResources, doubted || reading.InDoubt)
	}
	d.putReading(reading)

	if reading.Owned {
		address.Owned, address.InDoubt = true, false
	}
	d.putReading(address)
}

// pointsAnew reports whether a stack's state may be another than the default branch gives it.
func (d *decision) pointsAnew(s *store.Stack) bool {
	if s.Repointed {
		// An address that the default branch spells the same way has a known owner, unless this very change has put it there.
		unsettled := s.Declared == stack.Identify(d.Pull.Repo.String(), s.Definition, stack.Backend{})
		return unsettled || d.pull.Source.Merged || len(d.tx.GuardsOn(s.State)) == 0
	}
	// Where only a run settles the backend, an earlier one may have found another state.
	return s.State != s.Declared && len(d.readingsAt(s.State)) == 0 && d.readingAt(s.Declared, "").Owned
}

// compareReadings brings the aliases of a new reading up to date, on both sides.
func (d *decision) compareReadings(reading *store.Reading, hasResources, doubted bool) {
	for _, other := range d.tx.ReadingsOf(reading.Lineage) {
		if other.State == reading.State || slices.Contains(reading.Copies, other.State) {
			continue
		}
		linked := slices.Contains(reading.Aliases, other.State)
		suspected := hasResources && (doubted || other.InDoubt || other.Digest == reading.Digest)
		if !linked && !suspected {
			continue
		}
		switch {
		case differ(*reading, other):
			unlink(reading, &other)
			reading.Copies, other.Copies = append(reading.Copies, other.State), append(other.Copies, reading.State)
		case len(d.tx.GuardsOn(other.State)) == 0 && len(d.tx.Lock(other.State).Claims) == 0:
			// That address has no guards or lock to take on, but a pull request that leads there still needs these.
			unlink(reading, &other)
			link(&other, *reading)
		default:
			link(reading, other)
			link(&other, *reading)
		}
		d.putReading(other)
		if linked != slices.Contains(reading.Aliases, other.State) {
			d.wakeClaimants(d.tx.Lock(other.State))
		}
	}
}

// differ reports whether two readings cannot be of one state, whose serial only ever rises.
func differ(a, b store.Reading) bool {
	return a.Serial == b.Serial && a.Digest != b.Digest ||
		a.To.Before(b.From) && b.Serial < a.Serial || b.To.Before(a.From) && a.Serial < b.Serial
}

// link gives a the guards of b, and its lock unless b takes a's.
func link(a *store.Reading, b store.Reading) {
	if slices.Contains(a.Aliases, b.State) {
		return
	}
	a.Aliases = append(a.Aliases, b.State)
	if !slices.Contains(b.AlsoLocks, a.State) {
		a.AlsoLocks = append(a.AlsoLocks, b.State)
	}
}

func unlink(a, b *store.Reading) {
	without := func(states []stack.StateID, state stack.StateID) []stack.StateID {
		return slices.DeleteFunc(slices.Clone(states), func(other stack.StateID) bool { return other == state })
	}
	a.Aliases, a.AlsoLocks = without(a.Aliases, b.State), without(a.AlsoLocks, b.State)
	b.Aliases, b.AlsoLocks = without(b.Aliases, a.State), without(b.AlsoLocks, a.State)
}

func (d *decision) readingsAt(state stack.StateID) []store.Reading {
	if _, known := d.readings[state]; !known {
		if d.readings == nil {
			d.readings = map[stack.StateID][]store.Reading{}
		}
		d.readings[state] = d.tx.ReadingsAt(state)
	}
	return d.readings[state]
}

// readingAt returns a new reading if there is none.
func (d *decision) readingAt(state stack.StateID, lineage string) store.Reading {
	for _, reading := range d.readingsAt(state) {
		if reading.Lineage == lineage {
			return reading
		}
	}
	return store.Reading{State: state, Snapshot: stack.Snapshot{Lineage: lineage}}
}

func (d *decision) putReading(reading store.Reading) {
	if reflect.DeepEqual(reading, d.readingAt(reading.State, reading.Lineage)) {
		return
	}
	d.tx.PutReading(reading)
	delete(d.readings, reading.State)
	d.unread = nil
}
