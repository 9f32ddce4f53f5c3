package decide

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/impact"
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
	if reflect.DeepEqual(owners, known) {
		return
	}
	d.tx.PutOwners(d.Pull.Repo, owners)
	owned := map[stack.StateID]bool{}
	for _, owner := range known {
		owned[owner.State] = true
	}
	// A direct push, or a merge that was never planned, can point a stack at a state too.
	for _, owner := range owners {
		if len(known) > 0 && !owned[owner.State] && len(d.readingsAt(owner.State)) == 0 {
			d.putReading(store.Reading{State: owner.State, InDoubt: true})
		}
	}
}

// confirmState moves a stack to the state that init found, and extends its
// guards on the default branch to that state.
func (d *decision) confirmState(s *store.Stack, state stack.StateID) {
	if state == "" || state == s.State {
		return
	}
	s.State, s.Snapshot = state, nil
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

// takeOnGuards gives a stack the guards of all that own its state, or may own it.
func (d *decision) takeOnGuards(s *store.Stack) {
	var reading store.Reading
	if s.Snapshot != nil && s.Snapshot.Lineage != "" {
		reading = d.readingAt(s.State, s.Snapshot.Lineage)
	}
	s.Rules, s.Aliases, s.AlsoLocks, s.PossibleOwners = s.Guards, reading.Aliases, reading.AlsoLocks, nil
	for _, state := range append([]stack.StateID{s.State}, s.Aliases...) {
		for _, guards := range d.tx.GuardsOn(state) {
			s.Rules = s.Rules.And(guards)
		}
	}
	var possible []store.RepoOwner
	if s.Unreadable {
		for _, owner := range d.tx.Owners(d.Pull.Repo) {
			possible = append(possible, store.RepoOwner{Owner: owner, Repo: d.Pull.Repo})
		}
	}
	if reading.InDoubt || s.Unreadable {
		if d.unread == nil {
			d.unread = d.tx.UnreadOwners()
		}
		possible = append(possible, d.unread...)
	}
	known := s.Rules
	for _, owner := range possible {
		if reflect.DeepEqual(known.And(owner.Guards), known.And(known)) {
			continue
		}
		s.Rules = s.Rules.And(owner.Guards)
		if owner.Repo != d.Pull.Repo {
			// The comment may be public, and that repository private.
			owner.Address = "a stack of another repository"
		}
		if !slices.Contains(s.PossibleOwners, owner.Address) {
			s.PossibleOwners = append(s.PossibleOwners, owner.Address)
		}
	}
}

// ownerWarning says why guards or locks hold that are not the stack's own.
func (w words) ownerWarning(s *store.Stack) string {
	const few = 5
	var said []string
	if len(s.Aliases) > 0 {
		said = append(said, "Its state has the lineage of one at another address, and may be that very state, so the guards and the lock of both hold.")
	}
	if owners := s.PossibleOwners; len(owners) > 0 {
		list := strings.Join(owners[:min(few, len(owners))], ", ")
		if len(owners) > few {
			list += fmt.Sprintf(" and %d more", len(owners)-few)
		}
		said = append(said, "It is newly pointed at a state that may belong to "+list+", whose guards hold too.")
	}
	if len(said) > 0 && !s.Unreadable {
		said = append(said, "A plan of the other stack, as by plan -p NAME, can show that the states differ.")
	}
	return strings.Join(said, " ")
}
