package decide_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// backend returns the world's states lineages. Only the stack a has guards, and the address "alias" leads to its state.
type backend struct {
	*world
	snapshots map[stack.StateID]*stack.Snapshot
}

func withBackend(w *world) *backend {
	b := &backend{world: w, snapshots: map[stack.StateID]*stack.Snapshot{}}
	for _, name := range stackNames {
		b.snapshots[stack.StateID(name)] = &stack.Snapshot{Lineage: "of " + name, Serial: 1, Digest: name}
	}
	b.snapshots["alias"] = b.snapshots["a"]
	strict := w.guards
	strict.Approvers, w.guards.RequireApproved = [][]string{{"operator"}}, false
	w.revise = func(_ *forgePull, facts *decide.Facts) {
		report := facts.Report
		report.Stacks[0].Guards, report.Owners[0].Guards = strict, strict
	}
	w.amend = func(spec runspec.Spec, result *runspec.Result) {
		if snapshot := b.snapshots[spec.State]; snapshot != nil {
			if spec.Op == runspec.Apply {
				snapshot.Serial++
			}
			result.Snapshot = new(*snapshot)
		}
	}
	return b
}

func (b *backend) point(state stack.StateID) *forgePull {
	p := b.open(map[string]int{"b": b.next()})
	p.states = map[string]stack.StateID{"b": state}
	b.settle()
	return p
}

// read has Sluice plan a stack in a pull request that is then closed.
func (b *backend) read(name string) {
	p := b.open(map[string]int{name: b.next()})
	b.settle()
	b.setState(p, vcs.Closed)
	b.settle()
}

const needsOperator = "it needs an approval from `operator`"

func TestGuardsAndLocksFollowAStateToAnotherAddress(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		holder := w.open(map[string]int{"a": 1})
		w.settle()
		p := b.point("alias")
		w.wantComment(p, "may be that very state")
		w.say(p, "author", "apply", needsOperator, "it is locked by #1")

		w.setState(holder, vcs.Closed)
		w.settle()
		later := w.open(map[string]int{"a": 2})
		w.settle()
		w.wantComment(later, "locked by #2")
		w.review(p, "operator", true)
		w.say(p, "author", "apply", "**Applied**")
	})
}

func TestAStateInDoubtHasTheGuardsOfAllThatWereNeverRead(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		// That b's own state has the lineage too proves nothing: it is a copy of a's.
		b.snapshots["b"] = new(*b.snapshots["a"])
		b.read("b")
		p := b.point("alias")
		w.wantComment(p, "may belong to a, whose guards hold too")
		w.say(p, "author", "apply", needsOperator)
	})
}

func TestReadingTheOtherStateEndsTheDoubt(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		b.snapshots["new"] = &stack.Snapshot{Lineage: "another", Serial: 7, Digest: "x"}
		p := b.point("new")
		w.say(p, "author", "apply", needsOperator)
		w.say(p, "author", "plan -p a", "**Planned**")
		w.say(p, "author", "apply", "**Applied**")
	})
}

func TestAnEmptyStateIsNobodyElses(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		b.snapshots["new"] = &stack.Snapshot{}
		w.say(b.point("new"), "author", "apply", "**Applied**")
	})
}

func TestAStateThatCannotBeReadMayBeAnyones(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		b.read("a")
		w.say(b.point("opaque"), "author", "apply", needsOperator)
	})
}

func TestTheDoubtOutlastsAPushToTheDefaultBranch(t *testing.T) {
	for _, readBefore := range []string{"a", "c"} {
		scenario(t, func(w *world) {
			withBackend(w).read(readBefore)
			w.states["b"] = "alias"
			p := w.open(map[string]int{"b": 1})
			w.settle()
			w.say(p, "author", "apply", needsOperator)
		})
	}
}

func TestACopyOfAStateIsAStateOfItsOwn(t *testing.T) {
	for name, copied := range map[string]stack.Snapshot{
		"with other objects":     {Lineage: "of a", Serial: 9, Digest: "half"},
		"that has stayed behind": {Lineage: "of a", Serial: 0, Digest: "a"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				b := withBackend(w)
				b.snapshots["b"] = &copied
				w.open(map[string]int{"a": 1})
				w.settle()
				p := w.open(map[string]int{"b": 1})
				for edit := range 3 {
					w.push(p, map[string]int{"b": edit + 1})
					w.settle()
					w.say(p, "author", "apply", "**Applied**")
				}
				if text := comment.Render(p.visible, 60000); strings.Contains(text, "lineage") {
					t.Fatal(text)
				}
			})
		})
	}
}

func TestTwoAddressesOnTheDefaultBranchShareALock(t *testing.T) {
	scenario(t, func(w *world) {
		w.states["b"] = "alias"
		withBackend(w)
		w.open(map[string]int{"a": 1})
		w.settle()
		p := w.open(map[string]int{"b": 1})
		w.settle()
		w.say(p, "author", "apply", needsOperator, "it is locked by #1")
	})
}

func TestAnInterruptedApplyBlocksEveryAddressOfItsState(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		b.read("a")
		p := b.point("alias")
		w.review(p, "operator", true)
		w.step(w.startApply(p), runspec.Interrupted)
		w.hear()
		if lock := w.tx.Lock("a"); !lock.Interrupted {
			t.Fatalf("the lock is %+v", lock)
		}
		w.setState(p, vcs.Closed)
		w.say(p, "operator", "recover", "**Recovered**")
		if held := w.tx.LocksOf(p.id); len(held) > 0 {
			t.Fatalf("still held: %+v", held)
		}
	})
}

func TestAStateEditNeedsAPlanThatHasReadANewState(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.StateCommands = true
		withBackend(w)
		p := w.open(map[string]int{"b": 1})
		p.states = map[string]stack.StateID{"b": "alias"}
		w.drain(func(run store.Run) bool { return w.step(run, runspec.Failed) })
		w.say(p, "author", "sluice state rm x.y", "a state that no plan has read")
		if slices.ContainsFunc(w.tx.LocksOf(p.id), func(lock locks.Lock) bool { return lock.Applied }) {
			t.Fatal("the edit has begun")
		}
	})
}

func TestAStateKeepsItsGuardsAtAnAddressThatNobodyHasLocked(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Lock = stack.LockOnApply
		b := withBackend(w)
		p := b.point("alias")
		for range 2 {
			b.read("a")
			w.say(p, "author", "apply", needsOperator)
		}
	})
}

func TestAStateKeepsItsGuardsWhenItChangesBetweenTwoReadings(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		p := b.point("alias")
		b.snapshots["a"].Serial, b.snapshots["a"].Digest = 2, "more"
		b.read("a")
		w.say(p, "author", "apply", needsOperator)
	})
}

func TestOneApprovedApplyDoesNotEndTheDoubtForAnUnmergedChange(t *testing.T) {
	scenario(t, func(w *world) {
		b := withBackend(w)
		p := b.point("alias")
		w.review(p, "operator", true)
		w.say(p, "author", "apply", "**Applied**")
		w.push(p, map[string]int{"b": w.next()})
		w.settle()
		w.say(p, "author", "apply", needsOperator)
	})
}

func TestAnApplyAtAnAddressOfTheDefaultBranchEndsTheDoubt(t *testing.T) {
	scenario(t, func(w *world) {
		withBackend(w).read("c")
		w.states["b"] = "alias"
		p := w.open(map[string]int{"b": 1})
		w.settle()
		w.review(p, "operator", true)
		w.say(p, "author", "apply", "**Applied**")
		w.push(p, map[string]int{"b": 2})
		w.settle()
		w.say(p, "author", "apply", "**Applied**")
	})
}
