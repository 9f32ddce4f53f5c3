package decide_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// diamond makes b and c depend on a, and d on both.
func (w *world) diamond() {
	w.dependsOn = map[string][]string{"b": {"a"}, "c": {"a"}, "d": {"b", "c"}}
}

// inWaves makes d a canary for the rest.
func (w *world) inWaves(limits stack.Rollout) {
	limits.Group, w.rollouts = "all", map[string]stack.Rollout{}
	w.rollouts["d"] = limits
	limits.Wave = 1
	w.rollouts["a"], w.rollouts["b"], w.rollouts["c"] = limits, limits, limits
}

func (w *world) openApproved(names ...string) *forgePull {
	edits := map[string]int{}
	for _, name := range names {
		edits[name] = 1
	}
	p := w.open(edits)
	w.settle()
	w.review(p, "reviewer", true)
	return p
}

// wantRounds applies round by round, and checks which applies were queued side by side.
func (w *world) wantRounds(want string) {
	w.t.Helper()
	var rounds []string
	for w.finishPlans(); len(w.unended()) > 0; w.finishPlans() {
		var queued []*store.Stack
		for _, run := range w.unended() {
			queued = append(queued, w.stored(run.Pull, run.Spec.Stack.Name))
			w.step(run, runspec.Succeeded)
		}
		w.hear()
		for _, run := range w.unended() {
			w.step(run, runspec.Succeeded)
		}
		rounds = append(rounds, strings.Join(namesOf(queued), "+"))
	}
	if got := strings.Join(rounds, " "); got != want {
		w.t.Fatalf("applied in the rounds %q, want %q", got, want)
	}
}

func lastReply(p *forgePull) string { return p.replies[len(p.replies)-1] }

func TestAppliesFollowTheGraphAndDestroysGoInReverse(t *testing.T) {
	scenario(t, func(w *world) {
		w.diamond()
		p := w.openApproved(stackNames...)
		w.say(p, "author", "apply -p d", "`b` and `c` must be applied first")
		w.comment(p, "author", "apply")
		w.wantRounds("a b+c d")
		w.say(p, "author", "plan --destroy", "Planned")
		w.comment(p, "reviewer", "apply")
		w.wantRounds("d b+c a")
		w.wantStatuses(p, vcs.Success, vcs.Success)
	})
}

func TestOrderHoldsThroughStacksThatAreUntouchedOrUnchanged(t *testing.T) {
	scenario(t, func(w *world) {
		w.diamond()
		w.real["b"] = "1/0"
		w.comment(w.openApproved("a", "b", "d"), "author", "apply")
		w.wantRounds("a d")
	})
}

func TestAnUpstreamWithNoChangesCountsAsApplied(t *testing.T) {
	scenario(t, func(w *world) {
		w.diamond()
		w.real["a"] = "1/0"
		w.say(w.openApproved("a", "b"), "author", "apply", "**Applied** `b`")
	})
}

func TestAFailureSkipsOnlyItsDependents(t *testing.T) {
	scenario(t, func(w *world) {
		w.diamond()
		w.failing = map[string]bool{"b": true}
		p := w.openApproved(stackNames...)
		w.say(p, "author", "apply", "**Applied** `a` and `c`", "**Failed to apply** `b`", "**Did not apply** `d`: `b` must be applied first")
		w.failing = nil
		w.comment(p, "author", "apply")
		w.wantRounds("b d")
	})
}

func TestDependentsWaitForNewOutputsAndNeedTheirOwnApproval(t *testing.T) {
	scenario(t, func(w *world) {
		w.diamond()
		w.exports = map[string]bool{"a": true}
		p := w.openApproved("a", "b")
		w.settle()
		w.wantComment(p, "`b` | waiting", "`c` | waiting", "waits for `a`")
		w.wantStatuses(p, vcs.Success, vcs.Pending)

		w.say(p, "author", "apply", "**Applied** `a`", "**Did not apply** `b`: a fresh plan differs", "**Planned** `c`: it has the new outputs")
		w.wantComment(p, "0/0 -> 1/0(1/0)", "0/0 -> 0/0(1/0)")
		w.say(p, "author", "apply", "**Did not apply** `b` and `c`", "older than this plan")
		w.review(p, "reviewer", true)
		w.say(p, "author", "apply", "**Applied** `b` and `c`")
		w.wantStatuses(p, vcs.Success, vcs.Success)
	})
}

func TestADependentWhosePlanStaysEqualGoesOn(t *testing.T) {
	scenario(t, func(w *world) {
		// The new output is one that b has no use for.
		w.dependsOn, w.exports = map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
		p := w.openApproved("a", "b")
		w.exports = nil
		w.say(p, "author", "apply", "**Applied** `a` and `b`")
		if len(w.running) != 3 {
			t.Errorf("%d plans were made, want b's twice", len(w.running))
		}
	})
}

func TestADependentIsDroppedWithTheChangeThatBroughtItIn(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn, w.exports = map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
		p := w.openApproved("a")
		w.wantComment(p, "`b` | waiting")
		w.push(p, map[string]int{"a": 0})
		w.settle()
		w.wantStatuses(p, vcs.Success, vcs.Success)
	})
}

func TestNewOutputsVoidPlansInOtherPulls(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn, w.exports = map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
		dependent, upstream := w.openApproved("b"), w.openApproved("a")
		running := w.startApply(upstream)
		w.comment(dependent, "author", "apply")
		w.hear()
		if runs := w.unended(); len(runs) != 1 {
			t.Fatalf("b did not wait for the apply of a: %+v", runs)
		}
		w.step(running, runspec.Succeeded)
		w.settle()
		w.wantText(lastReply(dependent), "a fresh plan differs")
		w.wantComment(dependent, "0/0 -> 1/0(1/0)")
		w.wantComment(upstream, "`b` | waiting", "locked by #1")
	})
}

func TestAChainAppliesOnMerge(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn = stack.OnMerge
		w.dependsOn, w.exports = map[string][]string{"b": {"a"}, "c": {"b"}}, map[string]bool{"b": true}
		p := w.openApproved("a", "b")
		w.wantStatuses(p, vcs.Success, vcs.Success)
		w.setState(p, vcs.Merged)
		w.wantRounds("a b")
		w.wantComment(p, "`c` | planned", "its merged changes are not applied")
		w.say(p, "reviewer", "apply", "**Applied** `c`")
		if active := w.tx.ActivePulls(); len(active) > 0 {
			t.Errorf("still active: %v", active)
		}
	})
}

func TestALoopAppliesOneAtATimeAndComesToRest(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn, w.guards.RequireApproved = stack.OnApproval, false
		w.dependsOn, w.loop = map[string][]string{"a": {"b"}, "b": {"a"}}, []string{"a", "b"}
		w.exports = map[string]bool{"a": true, "b": true}
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.wantRounds("a b")
		w.wantComment(p, "`a` | planned", "comment `apply`")
	})
}

func TestRollout(t *testing.T) {
	scenario(t, func(w *world) {
		w.inWaves(stack.Rollout{MaxParallel: 2})
		w.comment(w.openApproved(stackNames...), "author", "apply")
		w.wantRounds("d a+b c")
	})
	scenario(t, func(w *world) {
		w.inWaves(stack.Rollout{MaxParallel: 1, StopAfterFailures: 1})
		w.failing = map[string]bool{"b": true}
		p := w.openApproved(stackNames...)
		w.comment(p, "author", "apply")
		w.wantRounds("d a b")
		w.wantText(lastReply(p), "**Did not apply** `c`: the rollout stopped after 1 failure")
		w.failing = nil
		w.comment(p, "author", "apply")
		w.wantRounds("b c")
	})
	scenario(t, func(w *world) {
		w.inWaves(stack.Rollout{})
		w.failing = map[string]bool{"d": true}
		p := w.openApproved(stackNames...)
		w.say(p, "author", "apply", "**Did not apply** `a`, `b` and `c`: `d` must be applied first")
		w.say(p, "author", "apply -p b", "**Applied** `b`")
	})
}

func TestTwoStacksOnOneStateNeverRunAtOnce(t *testing.T) {
	scenario(t, func(w *world) {
		w.states["b"] = w.states["a"]
		p := w.open(map[string]int{"a": 1, "b": 2})
		w.drain(func(run store.Run) bool {
			if runs := w.unended(); len(runs) > 1 {
				t.Fatalf("%d runs at once", len(runs))
			}
			return w.step(run, runspec.Succeeded)
		})
		w.review(p, "reviewer", true)
		w.comment(p, "author", "apply")
		w.wantRounds("a")
		w.wantText(lastReply(p), "**Did not apply** `b`: a fresh plan differs")
	})
}

func TestPlansAreKeptAcrossPushesButNotAcrossPlanCommands(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.openApproved("a", "b")
		w.push(p, map[string]int{"b": 2})
		w.settle()
		if len(w.running) != 3 {
			t.Errorf("%d plans were made, want 3", len(w.running))
		}
		w.say(p, "author", "plan", "Planned")
		if len(w.running) != 5 {
			t.Errorf("%d plans were made, want 5", len(w.running))
		}
		w.say(p, "author", "apply", "**Applied** `a`", "**Did not apply** `b`")
	})
}

func TestALaterMergeDoesNotPassAFailedUpstream(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn, w.dependsOn, w.failing = stack.OnMerge, map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
		first := w.openApproved("a", "b")
		w.setState(first, vcs.Merged)
		w.wantRounds("a")
		second := w.open(map[string]int{"b": 2})
		w.settle()
		w.review(second, "reviewer", true)
		w.setState(second, vcs.Merged)
		w.wantRounds("")
		w.failing = nil
		w.comment(first, "author", "apply -p a")
		w.wantRounds("a b")
	})
}

func TestWhatFollowsASupersededStackWaitsForAPerson(t *testing.T) {
	for name, arrange := range map[string]func(*world){
		"a canary":    func(w *world) { w.inWaves(stack.Rollout{}) },
		"an upstream": func(w *world) { w.dependsOn = map[string][]string{"a": {"d"}} },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				arrange(w)
				first := w.openApproved("a", "d")
				w.setState(first, vcs.Merged)
				w.settle()
				w.comment(first, "author", "apply")
				w.hear()
				w.setState(w.open(map[string]int{"d": 2}), vcs.Merged)
				w.hear()
				w.settle()
				w.wantText(lastReply(first), "**Did not apply** `a`: `d` must be applied first")
				w.say(first, "author", "apply", "**Applied** `a`")
			})
		})
	}
}

func TestALoopKeepsDeclaredOrderAndGoesBeforeItsDependents(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn = map[string][]string{"a": {"c"}, "c": {"d"}, "d": {"a"}, "b": {"c"}}
		w.loop, w.ordered = []string{"a", "c", "d"}, map[string][]string{"a": {"c"}}
		w.comment(w.openApproved(stackNames...), "author", "apply")
		w.wantRounds("c a d b")
	})
}

func TestADependentStaysWhenItsOwnEditIsReverted(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn, w.exports = map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
		p := w.openApproved("a", "b")
		w.say(p, "author", "apply", "**Applied** `a`")
		w.push(p, map[string]int{"b": 0})
		w.settle()
		w.wantStatuses(p, vcs.Success, vcs.Pending)
		w.say(p, "author", "unlock -p b", "no longer part of this pull request")
		w.wantStatuses(p, vcs.Success, vcs.Success)
	})
}

func TestATeardownCreatesNothingAndAnEmptyDestroyAloneSettlesNothing(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn, w.real["b"] = map[string][]string{"b": {"a"}}, "nothing"
		p := w.openApproved("a", "b")
		w.say(p, "author", "plan --destroy -p b", "Planned")
		w.wantComment(p, "nothing -> 1/0")
		w.say(p, "author", "plan --destroy", "Planned")
		w.comment(p, "reviewer", "apply")
		w.wantRounds("a")
	})
}

func namesOf(stacks []*store.Stack) (names []string) {
	for _, s := range stacks {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}
