package localplan

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
)

// Status is where a stack stands after its plan.
type Status string

// The statuses.
const (
	Unchanged Status = "no changes"
	Changed   Status = "changes"
	// Waiting means that no final plan can be made until WaitsFor are applied.
	Waiting   Status = "waits"
	Removed   Status = "removed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Outcome is what came of one stack.
type Outcome struct {
	Name, Dir string
	Status    Status
	WaitsFor  []string
	// Plan is nil if none was made. That of a Waiting stack is a preview.
	Plan *runspec.PlanResult
	// Error says why a stack Failed, or why a Waiting one has no preview.
	Error    string
	Warnings []string
}

func (o Outcome) changesOutputs() bool { return o.Plan != nil && o.Plan.Counts.Outputs > 0 }

func outcomeOf(s impact.Stack, result runspec.Result) Outcome {
	o := Outcome{Name: s.Name, Dir: s.Dir, Plan: result.Plan, Error: result.Error, Warnings: slices.Concat(s.Warnings, result.Warnings)}
	switch {
	case result.Outcome == runspec.Cancelled:
		o.Status, o.Error = Cancelled, ""
	case result.Plan == nil:
		o.Status = Failed
	case result.Plan.Changes:
		o.Status = Changed
	default:
		o.Status = Unchanged
	}
	return o
}

// withWaitingOthers adds the stacks that were not planned, but read outputs that will change.
func withWaitingOthers(planned []Outcome, others []impact.Stack) []Outcome {
	changing := map[string]bool{}
	for _, o := range planned {
		changing[o.Name] = o.changesOutputs()
	}
	all := slices.Clone(planned)
	for _, s := range others {
		if upstream := slices.DeleteFunc(slices.Clone(s.DependsOn), func(name string) bool { return !changing[name] }); len(upstream) > 0 {
			all = append(all, Outcome{Name: s.Name, Dir: s.Dir, Status: Waiting, WaitsFor: upstream})
		}
	}
	slices.SortFunc(all, func(a, b Outcome) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
