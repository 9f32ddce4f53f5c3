package repair

import (
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/internal/stack"
)

func (s *timeline) orphans(held inventory) (orphans []stack.Orphan) {
	var lacking []*journal.Step
	var tiedByEngine []object
	for i := range s.Steps {
		step := &s.Steps[i]
		if step.Action != tfjson.ActionCreate || !began(step) {
			continue
		}
		address := s.blank(step).Address()
		switch made := s.at(address).recognize(held[address]).made; {
		case made != nil && step.Answer == nil:
			tiedByEngine = append(tiedByEngine, *made)
		case made == nil && (step.Answer == nil || left(step) != nil):
			lacking = append(lacking, step)
		}
	}

	var loose []journal.Untied
	for _, u := range s.Untied {
		if u.Action != tfjson.ActionCreate {
			continue
		}
		if i := slices.IndexFunc(tiedByEngine, func(o object) bool { return o.Resource.Type == u.Type && alike(o.Attributes, u.Answer.New) }); i >= 0 {
			tiedByEngine = slices.Delete(tiedByEngine, i, i+1)
		} else {
			loose = append(loose, u)
		}
	}

	answered := answeredAmong(lacking, loose)
	for _, step := range lacking {
		if answered[step] {
			continue
		}
		orphan := step.Orphan
		orphan.Addresses, orphan.Type, orphan.Doubt = []string{step.Shown}, step.Type, stack.InFlight
		// Of a create that failed, only the provider's answer says whether it left something.
		if step.Answer != nil || step.Status == journal.Finished && !step.Failed {
			orphan.Doubt = stack.Unrecorded
		}
		orphans = append(orphans, orphan)
	}
	for _, u := range loose {
		if present(u.Answer.New) {
			u.Orphan.Type, u.Orphan.Doubt = u.Type, stack.Ambiguous
			orphans = append(orphans, u.Orphan)
		}
	}
	return orphans
}

// answeredAmong returns the steps that must have had one of the untied answers,
// however those are dealt out. Any other may really have been in flight.
func answeredAmong(steps []*journal.Step, answers []journal.Untied) map[*journal.Step]bool {
	// An orphan's addresses are masked, so several steps can share one.
	byAddress := map[string][]*journal.Step{}
	for _, step := range steps {
		if step.Answer == nil {
			byAddress[step.Shown] = append(byAddress[step.Shown], step)
		}
	}
	fits := map[*journal.Step][]int{}
	for i, u := range answers {
		for _, address := range u.Orphan.Addresses {
			for _, step := range byAddress[address] {
				fits[step] = append(fits[step], i)
			}
		}
	}
	owners := make([]*journal.Step, len(answers))
	// claim finds a step an answer, if need be by having its owner take another.
	var claim func(step *journal.Step, asked map[*journal.Step]bool) bool
	claim = func(step *journal.Step, asked map[*journal.Step]bool) bool {
		asked[step] = true
		at := slices.IndexFunc(fits[step], func(i int) bool { return owners[i] == nil })
		if at < 0 {
			at = slices.IndexFunc(fits[step], func(i int) bool { return !asked[owners[i]] && claim(owners[i], asked) })
		}
		if at >= 0 {
			owners[fits[step][at]] = step
		}
		return at >= 0
	}
	// A claim that fails has asked just those steps that could go without in its place.
	doubtful := map[*journal.Step]bool{}
	for _, step := range steps {
		if asked := (map[*journal.Step]bool{}); !claim(step, asked) {
			for other := range asked {
				doubtful[other] = true
			}
		}
	}
	answered := map[*journal.Step]bool{}
	for step := range fits {
		answered[step] = !doubtful[step] || step.Status == journal.Finished && !step.Failed
	}
	return answered
}
