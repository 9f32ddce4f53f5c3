package decide_test

import (
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// prepare returns the world prepare hooks, and has b depend on a. generated returns what they write for b.
func (w *world) prepare(generated func(*decide.Facts) string) {
	w.dependsOn = map[string][]string{"b": {"a"}}
	w.revise = func(p *forgePull, facts *decide.Facts) {
		facts.Source.Prepared, facts.Source.PreparedAfter = true, w.tx.Pull(p.id).PrepareAfter
		facts.Report.Stacks[1].Inputs += generated(facts)
	}
}

func TestAHookThatAlwaysWritesOtherFilesIsNamed(t *testing.T) {
	for _, trigger := range []stack.Trigger{stack.OnComment, stack.OnApproval} {
		scenario(t, func(w *world) {
			w.guards.RequireApproved, w.guards.ApplyOn = false, trigger
			w.prepare(func(facts *decide.Facts) string { return facts.Source.PreparedAfter.String() })
			p := w.open(map[string]int{"b": 1})
			w.settle()
			w.say(p, "author", "apply", "**Did not apply**", "prepare hooks")
		})
	}
}

func TestAMergeThatIsThroughWaitsForNoHooks(t *testing.T) {
	scenario(t, func(w *world) {
		w.prepare(func(*decide.Facts) string { return "" })
		first := w.ready(1)
		w.setState(first, vcs.Merged)
		w.settle()
		apply := w.startApply(first)
		later := w.open(map[string]int{"a": 2})
		w.setState(later, vcs.Merged)
		w.hear()
		w.step(apply, runspec.Failed)
		w.settle()
		if state := first.statuses["plan"].State; state == vcs.Pending {
			t.Fatal("the plan status is left pending")
		}
	})
}

func TestAnUpstreamStateThatOnlyInitHasWrittenIsNotApplied(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.RequireApproved = false
		w.prepare(func(*decide.Facts) string { return "" })
		w.amend = func(spec runspec.Spec, result *runspec.Result) {
			if spec.Stack.Dir == "a" && result.Plan != nil {
				result.Snapshot, result.Resources = &stack.Snapshot{Lineage: "empty", Serial: 1}, 0
				result.Plan.Counts = stack.Counts{Add: 1, Outputs: 1}
			}
		}
		w.open(map[string]int{"a": 1})
		w.settle()
		p := w.open(map[string]int{"b": 1})
		w.settle()
		w.say(p, "author", "apply", "**Did not apply**", "`a` has never been applied")
	})
}
