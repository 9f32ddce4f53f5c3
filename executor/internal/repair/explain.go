package repair

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/statefile"
)

const (
	namedAddresses = 3
	remedy         = "Something other than this apply has written the state. Find out what, and bring back a version that the apply saved or began with."
)

// exists is false too for the blank that some engines print when the backend has no state.
func exists(state statefile.State) bool { return state.Lineage != "" || len(state.Objects) > 0 }

// footing returns the objects to build on. A state that the engine has not saved
// since the plan lacks the plan's refresh, moves and imports, on which the steps
// rest. They are taken all together, as the engine's first snapshot would have
// them: half of a move would block the other half in the next plan.
func (s *timeline) footing(found statefile.State) (held inventory, untouched bool) {
	held, _ = inventoryOf(found)
	stored, _ := inventoryOf(s.base)
	if len(differences(held, stored)) == 0 && (found.Serial == s.base.Serial || len(s.unexplained(held)) > 0) {
		return maps.Clone(s.start), true
	}
	return held, false
}

// explain fails unless the apply can have led from Base to the state that was found.
func (s *timeline) explain(found statefile.State, held inventory) error {
	switch base := s.base; {
	case !exists(base):
	case !exists(found):
		return fmt.Errorf("the state has gone missing: the apply began with serial %d, and the backend now has none\n%s", base.Serial, remedy)
	case found.Lineage != base.Lineage:
		return fmt.Errorf("the state (serial %d) has another lineage than the one that the apply began with (serial %d)\n%s", found.Serial, base.Serial, remedy)
	case found.Serial < base.Serial:
		return fmt.Errorf("the state has serial %d, older than serial %d, which the apply began with\n%s", found.Serial, base.Serial, remedy)
	case found.Serial == base.Serial:
		now, _ := inventoryOf(found)
		stored, _ := inventoryOf(base)
		return s.refusal(found, differences(now, stored))
	}
	return s.refusal(found, s.unexplained(held))
}

func (s *timeline) refusal(found statefile.State, addresses []string) error {
	if len(addresses) == 0 {
		return nil
	}
	list := strings.Join(addresses[:min(len(addresses), namedAddresses)], ", ")
	if more := len(addresses) - namedAddresses; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	began := "no state"
	if exists(s.base) {
		began = fmt.Sprintf("serial %d", s.base.Serial)
	}
	return fmt.Errorf("the state has serial %d, the apply began with %s, and its journal does not explain %s\n%s", found.Serial, began, list, remedy)
}

func (s *timeline) unexplained(held inventory) []string {
	var strange, lost []object
	for _, address := range s.addresses(held) {
		h := s.at(address)
		has := h.recognize(held[address])
		strange, lost = append(strange, has.strange...), append(lost, h.missing(has)...)
	}
	var addresses []string
	for _, o := range strange {
		// A move that changes nothing else has no step, so without Refreshed only the object itself shows it.
		from := slices.IndexFunc(lost, func(was object) bool {
			return s.blind && s.at(was.Address()).idle() && s.at(o.Address()).idle() && was.Address() != o.Address() &&
				was.Resource.Type == o.Resource.Type && was.Status == o.Status && was.Deposed == o.Deposed && refreshOf(o, was)
		})
		if from >= 0 {
			lost = slices.Delete(lost, from, from+1)
		} else {
			addresses = append(addresses, o.Address())
		}
	}
	for _, o := range lost {
		addresses = append(addresses, o.Address())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

func (h *history) idle() bool { return h.create == nil && len(h.changes) == 0 }

// differences returns the addresses at which two states have other objects.
func differences(a, b inventory) (addresses []string) {
	both := maps.Clone(a)
	maps.Copy(both, b)
	for _, address := range slices.Sorted(maps.Keys(both)) {
		if len(a[address]) != len(b[address]) || slices.ContainsFunc(a[address], func(o object) bool {
			other := pick(b[address], o.Deposed)
			return other == nil || !unchanged(o, *other)
		}) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
