package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

func (w *world) wantLocksAndRuns(p *forgePull, locks, runs int) {
	w.t.Helper()
	if held, made := len(w.tx.LocksOf(p.id)), len(w.tx.Runs(store.RunFilter{Limit: 100})); held != locks || made != runs {
		w.t.Fatalf("got %d locks and %d runs, want %d and %d", held, made, locks, runs)
	}
}

func TestTooManyStacksPlanNothingUntilThereAreFewer(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.Stacks = 2
		p := w.open(map[string]int{"a": 1, "b": 1, "c": 1})
		w.settle()
		w.wantComment(p, "affects 3 stacks, and the limit is 2", "Split it", "--max-stacks")
		w.wantStatuses(p, vcs.Failure, vcs.Failure)
		w.say(p, "author", "plan -p a", "the limit is 2")
		w.say(p, "author", "apply", "the limit is 2")
		w.say(p, "author", "unlock", "has no lock, plan or run")
		w.wantLocksAndRuns(p, 0, 0)

		w.push(p, map[string]int{"c": 0})
		w.settle()
		w.wantStatuses(p, vcs.Success, vcs.Pending)
		w.say(p, "author", "plan -p c -p c", "would give this pull request 3 stacks, and the limit is 2")
		w.wantLocksAndRuns(p, 2, 2)
	})
}

func TestAPullRequestThatOutgrowsTheLimitLosesItsGreen(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.Stacks = 2
		p := w.ready(1)
		w.say(p, "author", "apply", "**Applied**")
		w.push(p, map[string]int{"b": 1, "c": 1})
		w.settle()
		w.wantStatuses(p, vcs.Failure, vcs.Failure)
		// The applied stack keeps its lock.
		w.wantLocksAndRuns(p, 1, 2)
	})
}

func TestAMergeOfTooManyStacksIsPlannedOnceTheLimitIsRaised(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.Stacks = 1
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.setState(p, vcs.Merged)
		w.settle()
		w.wantComment(p, "its changes wait unapplied", "--max-stacks")
		w.wantLocksAndRuns(p, 0, 0)

		w.limits.Stacks = 2
		w.sweep()
		w.settle()
		w.wantLocksAndRuns(p, 2, 2)
	})
}

func TestAMergeOfTooManyStacksNeverTurnsGreen(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.Stacks = 2
		p := w.ready(1)
		w.say(p, "author", "apply", "**Applied**")
		// The same head comes to affect more, as when the base gains tenants.
		p.edits["b"], p.edits["c"] = 1, 1
		w.sweep()
		w.settle()
		w.setState(p, vcs.Merged)
		for _, w.gitDown = range []bool{false, true, false} {
			w.sweep()
			w.settle()
			w.wantStatuses(p, vcs.Failure, vcs.Failure)
		}
		w.limits.Stacks = 0
		w.sweep()
		w.settle()
		w.wantComment(p, "`b`", "`c`")
	})
}

func TestUnlockGivesUpAMergeOfTooManyStacks(t *testing.T) {
	for _, appliedFirst := range []bool{true, false} {
		scenario(t, func(w *world) {
			w.limits.Stacks = 2
			var p *forgePull
			if appliedFirst {
				p = w.ready(1)
				w.say(p, "author", "apply", "**Applied**")
				w.push(p, map[string]int{"b": 1, "c": 1})
			} else {
				p = w.open(map[string]int{"a": 1, "b": 1, "c": 1})
			}
			w.settle()
			w.setState(p, vcs.Merged)
			w.settle()
			w.say(p, "author", "unlock")
			w.wantText(strings.Join(p.replies, "\n"), "stays unapplied")
			w.say(p, "author", "plan", "has nothing left to do")
			w.wantStatuses(p, vcs.Failure, vcs.Failure)
			if locks := w.tx.LocksOf(p.id); len(locks) > 0 || !w.tx.Pull(p.id).Finished {
				t.Fatalf("it is not finished, or has the locks %v", locks)
			}
		})
	}
}

func TestACommandOnAPrunedMergeIsToldThatItIsOver(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready(1)
		w.say(p, "author", "apply", "**Applied**")
		w.setState(p, vcs.Merged)
		w.settle()
		w.tx.DeletePull(p.id)
		w.now = w.now.Add(100 * 24 * time.Hour)
		w.say(p, "author", "plan -p a", "has nothing left to do")
	})
}

const tooManyCommands = "more than 2 commands in a minute"

func (w *world) sayUnanswered(p *forgePull, user, body string) {
	w.t.Helper()
	before := len(p.replies)
	if w.say(p, user, body); len(p.replies) > before {
		w.t.Fatalf("%q got the reply %q", body, p.replies[before:])
	}
}

func TestTooManyCommandsGetOneRefusalOnEachPullRequest(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.CommandsPerMinute = 2
		p, other := w.ready(1), w.open(map[string]int{"b": 1})
		w.say(p, "author", "help", "`sluice unlock`")
		w.say(other, "author", "sluice plan --typo", "no option")
		end := w.tx.Tally(testRepo.Host, "author").Since.Add(time.Minute)
		w.say(p, "author", "apply", tooManyCommands, "before "+end.Format("15:04:05")+" UTC")
		w.sayUnanswered(p, "author", "apply")
		w.sayUnanswered(p, "author", "cancel")
		w.say(other, "author", "help", tooManyCommands)
		w.say(p, "reviewer", "help", "`sluice unlock`")
		w.wantReal("0/0")

		w.now = end
		w.say(p, "author", "apply", "**Applied**")
		w.say(p, "author", "help", "`sluice unlock`")
		w.say(p, "author", "help", tooManyCommands)
	})
}

func TestOnlyAWritersCancelPassesTheRate(t *testing.T) {
	scenario(t, func(w *world) {
		w.limits.CommandsPerMinute = 2
		p := w.ready(1)
		w.say(p, "author", "help")
		run := w.startApply(p)
		for _, user := range []string{"reader", "reader", "reader", "reader", "author"} {
			w.comment(p, user, "cancel")
		}
		w.hear()
		replies := strings.Join(p.replies, "\n")
		w.wantText(replies, "`reader` has given "+tooManyCommands, "**Is stopping the apply of**")
		if run, _ = w.tx.Run(run.Spec.ID); !run.Stop || strings.Count(replies, "need write access") != 2 {
			t.Fatalf("stopped: %v; the replies:\n%s", run.Stop, replies)
		}
	})
}

func TestTheRateGoesByWhenCommandsArrived(t *testing.T) {
	since := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	busy := &store.Pull{Stacks: []*store.Stack{{Phase: store.Applying}}}
	for name, c := range map[string]struct {
		verb   command.Verb
		after  time.Duration
		barred bool
	}{
		"in the minute":             {command.Plan, 59 * time.Second, true},
		"overtaken by a later one":  {command.Plan, -time.Second, true},
		"after the minute":          {command.Plan, time.Minute, false},
		"held up by an outage":      {command.Plan, -time.Hour, false},
		"a cancel of work underway": {command.Cancel, time.Second, false},
	} {
		order := decide.Command{Command: command.Command{Verb: c.verb}, Made: store.Moment{Local: since.Add(c.after)}}
		if until := (decide.Limits{CommandsPerMinute: 2}).BarredUntil(order, busy, store.Tally{Since: since, Commands: 2}); until.IsZero() == c.barred {
			t.Errorf("%s: barred until %v", name, until)
		}
	}
}
