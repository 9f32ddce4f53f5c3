package repair

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/statefile"
)

type object = statefile.Object

// inventory has a state's objects by their instances' addresses.
type inventory map[string][]object

func inventoryOf(state statefile.State) (managed inventory, others []object) {
	managed = inventory{}
	for _, o := range state.Objects {
		if o.Resource.Mode != statefile.Managed {
			others = append(others, o)
			continue
		}
		managed[o.Address()] = append(managed[o.Address()], o)
	}
	return managed, others
}

// pick returns the object with a deposed key, or for "" the current one.
func pick(objects []object, deposed string) *object {
	if i := slices.IndexFunc(objects, func(o object) bool { return o.Deposed == deposed }); i >= 0 {
		return &objects[i]
	}
	return nil
}

// timeline is an account, sorted by address.
type timeline struct {
	journal.Account
	base statefile.State
	// start is what the engine began with: Refreshed, or as much of it as Base and the steps tell.
	start inventory
	// blind is set if there is no Refreshed.
	blind     bool
	histories map[string]*history
}

// history is what was planned for one address, and how far that got.
type history struct {
	*timeline
	address string
	// stored has its objects in Base, unless the plan moves others here.
	stored []object
	// vacated is set if the plan moves its objects away, and start has them here all the same.
	vacated bool
	create  *journal.Step
	// changes has the other steps by their objects' deposed keys, with "" for the object that was current.
	changes map[string]*journal.Step
}

func timelineOf(account journal.Account) (*timeline, error) {
	base, err := statefile.Parse(orNothing(account.Base))
	if err != nil {
		return nil, fmt.Errorf("cannot read the journal's copy of the state: %w", err)
	}
	refreshed, err := statefile.Parse(orNothing(account.Refreshed))
	if err != nil {
		return nil, fmt.Errorf("cannot read the journal's copy of the plan's state: %w", err)
	}
	account.Steps = slices.Concat(account.Steps, account.Edits)
	s := &timeline{Account: account, base: base, blind: !present(account.Refreshed), histories: map[string]*history{}}
	stored, _ := inventoryOf(base)
	if s.start, _ = inventoryOf(refreshed); s.blind {
		s.start = s.predict(stored)
	}
	for address := range s.start {
		s.at(address).stored = stored[address]
	}
	for i := range account.Steps {
		step := &account.Steps[i]
		h := s.at(s.blank(step).Address())
		if moves(step) {
			h.stored = nil
		}
		if step.Action == tfjson.ActionCreate {
			h.create = step
		} else {
			h.changes[step.Deposed] = step
		}
	}
	return s, nil
}

func orNothing(state json.RawMessage) []byte {
	if !present(state) {
		return nil
	}
	return state
}

func (s *timeline) at(address string) *history {
	if s.histories[address] == nil {
		s.histories[address] = &history{timeline: s, address: address, changes: map[string]*journal.Step{}}
	}
	return s.histories[address]
}

// addresses returns all that the timeline or a state knows of, in order.
func (s *timeline) addresses(held inventory) []string {
	for address := range held {
		s.at(address)
	}
	return slices.Sorted(maps.Keys(s.histories))
}

// predict makes the steps' moves, all at once, and drops what the plan's refresh must have found gone.
func (s *timeline) predict(stored inventory) inventory {
	start, arrived := maps.Clone(stored), inventory{}
	for i := range s.Steps {
		step := &s.Steps[i]
		target := s.blank(step)
		if !moves(step) || arrived[target.Address()] != nil {
			continue
		}
		for _, o := range stored[step.PreviousAddress] {
			// Until the provider has converted it, an object of another type cannot be stored here.
			if o.Resource.Type != step.Type {
				s.at(step.PreviousAddress).vacated = true
				continue
			}
			o.Resource.Module, o.Resource.Name, o.Resource.Each, o.Key = step.Module, step.Name, target.Resource.Each, target.Key
			arrived[target.Address()] = append(arrived[target.Address()], o)
			delete(start, step.PreviousAddress)
		}
	}
	maps.Copy(start, arrived)
	for i := range s.Steps {
		if step := &s.Steps[i]; step.Action == tfjson.ActionCreate && !step.Replaces {
			address := s.blank(step).Address()
			start[address] = slices.DeleteFunc(slices.Clone(start[address]), func(o object) bool { return o.Deposed == "" })
		}
	}
	return start
}

func moves(step *journal.Step) bool {
	return step.PreviousAddress != "" && step.PreviousAddress != step.Address
}

func began(step *journal.Step) bool { return step != nil && step.Status != journal.NotStarted }

// unanswered reports whether the engine may have a step's result although the journal has not.
func unanswered(step *journal.Step) bool { return began(step) && step.Answer == nil }

// left returns the object that a step's answer leaves, if there is one.
func left(step *journal.Step) json.RawMessage {
	if step == nil || step.Answer == nil || !present(step.Answer.New) {
		return nil
	}
	return step.Answer.New
}

// deleted reports whether a step is a delete that has succeeded.
func deleted(step *journal.Step) bool {
	return step != nil && step.Action == tfjson.ActionDelete && step.Status == journal.Finished && !step.Failed && left(step) == nil
}
