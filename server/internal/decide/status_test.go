package decide_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

func TestAFileThatNoStackClaimsKeepsTheStatusesPending(t *testing.T) {
	scenario(t, func(w *world) {
		w.policy.Automerge = true
		w.revise = func(_ *forgePull, facts *decide.Facts) {
			facts.Report.Unclaimed, facts.Report.Unexplained = []string{"prod.tfvars"}, []string{"prod.tfvars"}
		}
		alone := w.open(nil)
		p := w.ready(1)
		w.wantStatuses(alone, vcs.Pending, vcs.Pending)
		w.wantComment(alone, "`prod.tfvars`: this looks like infrastructure", "`var_files`", "`ignore`")
		w.say(p, "author", "apply", "**Applied**")
		if w.wantStatuses(p, vcs.Pending, vcs.Pending); p.State != vcs.Open {
			t.Fatal("it was merged")
		}
		w.revise = nil
		w.push(alone, nil)
		w.settle()
		w.wantStatuses(alone, vcs.Success, vcs.Success)
	})
}

func TestAnExcludedUnitIsLeftOutAndNamed(t *testing.T) {
	for name, exclusion := range map[string]stack.Exclusion{"of all": {Plan: true, Apply: true, Destroy: true}, "of the apply": {Apply: true}} {
		for _, known := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				scenario(t, func(w *world) {
					w.excluded = "a"
					w.revise = func(_ *forgePull, facts *decide.Facts) {
						if known {
							facts.Report.Stacks[0].Excluded = exclusion
						}
					}
					w.amend = func(spec runspec.Spec, result *runspec.Result) {
						if spec.Stack.Dir == "a" && !known {
							if result.Excluded = exclusion; exclusion.Plan {
								result.Plan = nil
							}
						}
					}
					p := w.open(map[string]int{"a": 1, "b": 1})
					w.settle()
					w.wantComment(p, "`a` | left out")
					w.review(p, "reviewer", true)
					w.say(p, "author", "apply", "**Applied** `b`")
					w.say(p, "author", "apply -p a", "excludes it from applies")
					w.wantStatuses(p, vcs.Success, vcs.Success)
					if w.wantReal("0/0"); len(w.tx.Lock("a").Claims) > 0 {
						t.Fatal("it is locked")
					}
				})
			})
		}
	}
}

func TestAUnitLeftOutOfPlansAloneStillHasToBeApplied(t *testing.T) {
	scenario(t, func(w *world) {
		w.revise = func(_ *forgePull, facts *decide.Facts) { facts.Report.Stacks[0].Excluded.Plan = true }
		p := w.open(map[string]int{"a": 1})
		w.settle()
		w.wantStatuses(p, vcs.Success, vcs.Pending)
		w.wantComment(p, "Comment `plan -p a`")
		w.say(p, "author", "plan -p a", "**Planned**")
		w.review(p, "reviewer", true)
		w.say(p, "author", "apply", "**Applied**")
	})
}

func TestAFailureAfterTheApplyStaysRed(t *testing.T) {
	for name, fail := range map[string]func(*world){
		"a step": func(w *world) {
			w.amend = func(spec runspec.Spec, result *runspec.Result) {
				if spec.Op == runspec.Apply {
					result.FailedAfter = "the smoke test failed"
				}
			}
		},
		"a hook": func(w *world) {
			w.policy.Hooks.After = []stack.Hook{{Name: "smoke"}}
			w.amend = func(spec runspec.Spec, result *runspec.Result) {
				if spec.Op == runspec.RunHooks && spec.HookPhase == runspec.Apply {
					result.Outcome, result.Error = runspec.Failed, "the smoke test failed"
				}
			}
		},
	} {
		for _, merged := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				scenario(t, func(w *world) {
					fail(w)
					w.policy.Automerge = true
					p := w.ready(1)
					if merged {
						w.setState(p, vcs.Merged)
						w.settle()
					}
					w.say(p, "author", "apply", "**Applied**", "the smoke test failed")
					w.wantReal("1/0")
					w.wantStatuses(p, vcs.Success, vcs.Failure)
					w.wantComment(p, "`a` | applied", "comment `plan -p a` to accept it")
					if !merged {
						w.push(p, nil)
					}
					w.say(p, "author", "plan", "no changes")
					if w.wantStatuses(p, vcs.Success, vcs.Failure); merged != (p.State == vcs.Merged) {
						t.Fatal("it was merged")
					}
					w.say(p, "author", "plan -p a", "no changes")
					w.wantStatuses(p, vcs.Success, vcs.Success)
				})
			})
		}
	}
}

func TestAFailedCheckStopsTheDependents(t *testing.T) {
	scenario(t, func(w *world) {
		w.dependsOn = map[string][]string{"b": {"a"}}
		w.amend = func(spec runspec.Spec, result *runspec.Result) {
			if spec.Op == runspec.Apply {
				result.FailedAfter = "the smoke test failed"
			}
		}
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.settle()
		w.review(p, "reviewer", true)
		w.say(p, "author", "apply", "**Applied** `a`", "**Did not apply** `b`")
	})
}

func TestARenameDuringAStateEditLeavesNoLock(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.StateCommands = true
		p := w.ready(1)
		w.comment(p, "author", "sluice import x.y id")
		w.hear()
		w.step(w.unended()[0], runspec.Succeeded)
		w.rename(p, "a", "a2")
		w.hear()
		w.settle()
		w.wantText(p.replies[len(p.replies)-1], "**Imported** `x.y`")
		w.wantComment(p, "`a2` | planned")
		w.say(p, "author", "unlock", "**Unlocked** `a2`")
		if held := w.tx.LocksOf(p.id); len(held) > 0 {
			t.Fatalf("still held: %+v", held)
		}
	})
}

func TestALockThatAnEarlierReleaseLeftInAnApplyIsFreed(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready(1)
		lock := w.tx.Lock("a")
		lock.BeginApply(p.id, "an import whose stack is gone")
		w.tx.PutLock(lock)
		w.say(p, "author", "apply", "**Applied**")
	})
}

func TestARenameKeepsAStacksHistory(t *testing.T) {
	scenario(t, func(w *world) {
		first := w.ready(1)
		w.say(first, "author", "apply", "**Applied**")
		w.setState(first, vcs.Merged)
		w.settle()
		known, _ := w.tx.KnownStack(testRepo, "a")
		known.Drift.Status = store.Drifted
		w.tx.PutKnownStack(known)
		want := func(name string) {
			t.Helper()
			w.sweep()
			w.settle()
			all := slices.DeleteFunc(w.tx.KnownStacks(testRepo), func(s store.KnownStack) bool { return s.Dir != "a" })
			if len(all) != 1 || all[0].Name != name || all[0].LastApply == nil || all[0].Drift.Status != store.Drifted {
				t.Fatalf("want %s with its history, got %+v", name, all)
			}
		}
		p := w.open(nil)
		w.rename(p, "a", "a2")
		want("a")
		want("a")
		w.setState(p, vcs.Merged)
		want("a2")
	})
}

func TestAnApplyThatFailsWithNothingLeftStaysRed(t *testing.T) {
	scenario(t, func(w *world) {
		w.policy.Automerge = true
		w.amend = func(spec runspec.Spec, result *runspec.Result) {
			if spec.Op == runspec.Apply {
				result.Outcome, result.Error = runspec.Failed, "the smoke test failed"
			}
		}
		p := w.ready(1)
		w.say(p, "author", "apply", "**Failed to apply**")
		w.wantStatuses(p, vcs.Success, vcs.Failure)
		for _, state := range []vcs.PullState{vcs.Closed, vcs.Open} {
			w.setState(p, state)
			w.settle()
		}
		w.wantStatuses(p, vcs.Success, vcs.Failure)
		w.wantComment(p, "the smoke test failed", "comment `plan -p a` to accept it")
		w.say(p, "author", "plan -p a", "no changes")
		w.wantStatuses(p, vcs.Success, vcs.Success)
	})
}

func TestAReaderOfAnUnknownStateFollowsAllNewOutputs(t *testing.T) {
	for name, edits := range map[string]map[string]int{"untouched": {"a": 1}, "changed too": {"a": 1, "b": 1}} {
		for _, bothUnknown := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				scenario(t, func(w *world) {
					w.guards.RequireApproved = false
					w.dependsOn, w.exports = map[string][]string{"b": {"a"}}, map[string]bool{"a": true}
					w.loop = []string{"no order is known"}
					w.revise = func(_ *forgePull, facts *decide.Facts) {
						a, b := &facts.Report.Stacks[0], &facts.Report.Stacks[1]
						a.ReadsUnknownState, b.ReadsUnknownState, b.DependsOn, b.Upstream = bothUnknown, true, nil, nil
					}
					p := w.open(edits)
					w.settle()
					w.say(p, "author", "apply", "**Applied** `a`")
					w.wantStatuses(p, vcs.Success, vcs.Pending)
					w.say(p, "author", "apply", "**Applied** `b`")
					if w.wantStatuses(p, vcs.Success, vcs.Success); !strings.HasSuffix(w.real["b"], "(1/0)") {
						t.Fatalf("b holds %q", w.real["b"])
					}
				})
			})
		}
	}
}
