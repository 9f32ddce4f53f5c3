// Package repair completes a state from an apply's journal. It does no I/O.
package repair

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/statefile"
	"github.com/sluice/sluice/internal/stack"
)

// Repaired is a state with all that a journal can add to it.
type Repaired struct {
	// State has the lineage of the one that was found, and the next serial. It is nil if that one lacks nothing.
	State []byte
	// Restored are the finished steps that it lacked.
	Restored []journal.Step
	// Tainted are the addresses that this repair has tainted. Like those in an error, they are not masked.
	Tainted []string
	Orphans []stack.Orphan
}

// Repair takes the state that the backend holds now, which is empty if there is
// none. It fails, naming what it found, if the journal does not explain that
// state. Given its own result, it finds nothing lacking.
func Repair(found []byte, account journal.Account) (Repaired, error) {
	state, s, err := read(found, account)
	if err != nil {
		return Repaired{}, err
	}
	held, untouched := s.footing(state)
	if err := s.explain(state, held); err != nil {
		return Repaired{}, err
	}
	m := mender{untouched: untouched, restored: map[*journal.Step]bool{}}
	mended := inventory{}
	for _, address := range s.addresses(held) {
		mended[address] = m.mend(s.at(address), slices.Clone(held[address]))
	}
	repaired := Repaired{Tainted: m.tainted, Orphans: s.orphans(mended)}
	for i, step := range s.Steps {
		if m.restored[&s.Steps[i]] {
			repaired.Restored = append(repaired.Restored, step)
			// An object that the provider has converted to another type is still under the old one.
			if step.Action == tfjson.ActionUpdate && moves(&step) && s.at(step.PreviousAddress).vacated {
				delete(mended, step.PreviousAddress)
			}
		}
	}
	if len(repaired.Restored)+len(repaired.Tainted) > 0 {
		repaired.State, err = s.successor(state, held, mended).Marshal()
	}
	return repaired, err
}

// Orphans returns all that the journal has as created, or maybe created, and that a state lacks.
// The journal need not explain that state.
func Orphans(found []byte, account journal.Account) ([]stack.Orphan, error) {
	state, s, err := read(found, account)
	if err != nil {
		return nil, err
	}
	held, _ := s.footing(state)
	return s.orphans(held), nil
}

func read(found []byte, account journal.Account) (statefile.State, *timeline, error) {
	state, err := statefile.Parse(found)
	if err != nil {
		return state, nil, err
	}
	s, err := timelineOf(account)
	return state, s, err
}

// successor returns the state that follows the one found, with the mended objects.
func (s *timeline) successor(found statefile.State, held, mended inventory) statefile.State {
	next := found
	next.Serial++
	if !exists(found) {
		sum := sha256.Sum256([]byte(s.Run))
		next.Version, next.EngineVersion, next.Serial = 4, s.EngineVersion, 1
		next.Lineage = fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
	}
	// A new object joins the entry that its resource has.
	entries := map[string]statefile.Resource{}
	for _, address := range slices.Sorted(maps.Keys(held)) {
		for _, o := range held[address] {
			entries[o.Resource.Address()] = o.Resource
		}
	}
	_, next.Objects = inventoryOf(found)
	for _, address := range slices.Sorted(maps.Keys(mended)) {
		for _, o := range mended[address] {
			if entry, ok := entries[o.Resource.Address()]; ok {
				if entry.Provider == "" && o.Provider == "" {
					o.Provider = o.Resource.Provider
				}
				o.Resource = entry
			}
			next.Objects = append(next.Objects, o)
		}
	}
	return next
}
