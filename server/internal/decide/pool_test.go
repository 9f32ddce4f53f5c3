package decide_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// watchPools returns a check of the runs that have ended other than by a cancel, each as "op@pool".
func (w *world) watchPools() (want func(runs string)) {
	var ran []string
	w.amend = func(spec runspec.Spec, result *runspec.Result) {
		if result.Outcome != runspec.Cancelled {
			ran = append(ran, string(spec.Op)+"@"+spec.Pool)
		}
	}
	return func(runs string) {
		w.t.Helper()
		if got := strings.Join(ran, " "); got != runs {
			w.t.Fatalf("got the runs %s, want %s", got, runs)
		}
	}
}

func TestRunsGoToTheStacksOwnPoolAndHooksToTheRepositorys(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Pool, w.guards.StateCommands = "staging", true
		w.policy.Pool, w.policy.Hooks.Before = "shared", []stack.Hook{{Name: "check", On: []string{"apply"}}}
		owner := w.guards
		owner.Pool = "production"
		w.tx.PutOwners(vcs.Repo{Host: "forge.test", Path: "acme/prod"}, []store.Owner{{Address: "db", State: "a", Guards: owner}})
		want := w.watchPools()
		p := w.ready(1)
		w.say(p, "author", "sluice import x.y id", "**Imported**")
		w.say(p, "author", "apply", "**Applied**")
		want("plan@staging import@staging plan@staging hooks@shared apply@staging")

		found := impact.Stack{Guards: w.guards}
		if check, _ := decide.ReadBranch(w.tx, testRepo, "main", "tip", &impact.Report{}).Plan(found, "a", w.now); check.Pool != "staging" {
			t.Errorf("the check for drift goes to the pool %q", check.Pool)
		}
	})
}

func TestAChangeOfPoolVoidsAPlanWhoseApplyIsQueued(t *testing.T) {
	scenario(t, func(w *world) {
		want := w.watchPools()
		p := w.ready(1)
		w.comment(p, "author", "apply")
		w.hear()
		w.guards.Pool = "production"
		w.settle()
		w.wantText(p.replies[len(p.replies)-1], "**Did not apply**", "Review the new plan")
		w.wantReal("0/0")
		w.say(p, "author", "apply", "**Applied**")
		want("plan@ plan@production apply@production")
	})
}

func TestARecoveryGoesToThePoolOfItsApply(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Pool = "old"
		want := w.watchPools()
		p := w.ready(1)
		w.step(w.startApply(p), runspec.Interrupted)
		w.guards.Pool = "new"
		w.say(p, "author", "recover", "**Recovered**")
		want("plan@old apply@old recover@old plan@new")
	})
}
