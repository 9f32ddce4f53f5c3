package decide

import (
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/impact"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
)

// recordOwners stores which guards protect which state, so that they also hold
// for a stack of another repository that points at it.
func (d *decision) recordOwners(trusted []impact.Owner) {
	type stackKey struct {
		address  string
		declared stack.StateID
	}
	known := d.tx.Owners(d.Pull.Repo)
	confirmed := map[stackKey][]stack.StateID{}
	for _, owner := range known {
		if key := (stackKey{owner.Address, owner.Declared}); owner.State != owner.Declared {
			confirmed[key] = append(confirmed[key], owner.State)
		}
	}
	var owners []store.Owner
	for _, owner := range trusted {
		for _, state := range append([]stack.StateID{owner.State}, confirmed[stackKey{owner.Address, owner.State}]...) {
			owners = append(owners, store.Owner{Address: owner.Address, Declared: owner.State, State: state, Guards: owner.Guards})
		}
	}
	if !reflect.DeepEqual(owners, known) {
		d.tx.PutOwners(d.Pull.Repo, owners)
	}
}

// confirmState moves a stack to the state that init found, and extends its
// guards on the default branch to that state.
func (d *decision) confirmState(s *store.Stack, state stack.StateID) {
	if state == "" || state == s.State {
		return
	}
	s.State = state
	owners := d.tx.Owners(d.Pull.Repo)
	same := func(o store.Owner) bool { return o.Address == s.Address() && o.Declared == s.Declared }
	at := slices.IndexFunc(owners, same)
	if at < 0 || slices.ContainsFunc(owners, func(o store.Owner) bool { return same(o) && o.State == state }) {
		return
	}
	alias := owners[at]
	alias.State = state
	d.tx.PutOwners(d.Pull.Repo, slices.Insert(owners, at+1, alias))
}

// takeOnGuards gives a stack the guards of all that own its state.
func (d *decision) takeOnGuards(s *store.Stack) {
	s.Rules = s.Guards
	for _, guards := range d.tx.GuardsOn(s.State) {
		s.Rules = s.Rules.And(guards)
	}
}
