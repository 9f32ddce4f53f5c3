package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// find has every plan fail a set with the messages that the slice then holds.
func (w *world) find(set string, messages *[]string) {
	w.amend = func(_ runspec.Spec, result *runspec.Result) {
		for _, message := range *messages {
			if result.Plan != nil {
				result.Plan.Findings = append(result.Plan.Findings, stack.Finding{Set: set, Severity: stack.Failure, Message: message, Key: message})
			}
		}
	}
}

func (w *world) wantPolicyStatus(p *forgePull, want vcs.StatusState) {
	w.t.Helper()
	if got := p.statuses["policy_check"]; got.State != want {
		w.t.Fatalf("want policy_check %s, got %+v", want, got)
	}
}

func TestAWaiverLastsOnlyForTheFindingsThatItSaw(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Policies = []stack.PolicySet{{Name: "cost", Owners: []string{"acme/sre"}}}
		findings := []string{"too large"}
		w.find("cost", &findings)
		p := w.ready(1)
		w.say(p, "author", "apply", "fails the policy `cost`. Fix that, or have `acme/sre` comment `approve_policies`")
		w.wantComment(p, "#### Policies", "`cost` **fails**: too large")
		w.wantPolicyStatus(p, vcs.Failure)
		w.say(p, "reviewer", "approve_policies", "that is for `acme/sre` to do")
		w.say(p, "operator", "approve_policies", "**Waived 1 finding of** `a`.")
		w.wantPolicyStatus(p, vcs.Success)

		findings = append(findings, "too many")
		w.push(p, map[string]int{"a": 2})
		w.comment(p, "operator", "approve_policies")
		late := w.inTransit[1]
		w.inTransit = w.inTransit[:1]
		w.settle()
		late.event.Comment.ID += 100
		w.deliver(late)
		w.settle()
		w.wantText(p.replies[len(p.replies)-1], "shown only after that comment")
		w.wantComment(p, "`cost` **fails**: too many", "`cost` is waived by `operator`: too large")
		w.say(p, "reviewer", "apply", "fails the policy")

		findings = nil
		w.say(p, "author", "plan")
		findings = []string{"too large"}
		w.say(p, "author", "plan")
		w.wantPolicyStatus(p, vcs.Failure)
		w.wantReal("0/0")
	})
}

func TestProtectNeedsAWaiverFromSomebodyElseAndHoldsAtAMerge(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn = stack.OnMerge
		p := w.ready(1)
		w.guards.Protect = []string{"db.*"}
		w.find(stack.ProtectSet, &[]string{"destroys db.main"})
		w.sweep()
		w.settle()
		w.wantStatuses(p, vcs.Success, vcs.Pending)
		w.say(p, "author", "approve_policies", "a writer (not the author)")
		w.review(p, "reviewer", true)
		w.setState(p, vcs.Merged)
		w.settle()
		w.wantReal("0/0")
		w.say(p, "reviewer", "approve_policies", "**Waived")
		w.say(p, "reviewer", "apply", "**Applied**")
	})
}

func TestASetCanAskForTwoOwners(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Policies = []stack.PolicySet{{Name: "cost", Owners: []string{"operator", "reviewer"}, Waivers: 2}}
		w.find("cost", &[]string{"too large"})
		p := w.ready(1)
		w.say(p, "operator", "approve_policies", "2 owners in all")
		w.say(p, "operator", "approve_policies", "2 owners in all")
		w.say(p, "reviewer", "approve_policies")
		w.wantPolicyStatus(p, vcs.Success)
		w.say(p, "reviewer", "approve_policies --clear-policy-approval", "Took back")
		w.wantPolicyStatus(p, vcs.Failure)
	})
}

func TestAStateIsEditedOnlyWhereThatIsOnAndAsIfApplied(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.settle()
		w.say(p, "author", "sluice import x.y id", "pick one of `a` and `b`")
		w.say(p, "author", "sluice import -p a x.y id", "are off")
		w.guards.StateCommands = true
		w.say(p, "author", "sluice import -p a x.y id", "it needs an approval")
		second := w.ready(2)
		w.say(second, "reviewer", "sluice state rm x.y", "it is locked by #1")

		w.review(p, "reviewer", true)
		w.comment(p, "author", "sluice import -p a x.y id")
		w.hear()
		if lock := w.tx.Lock("a"); lock.Apply != w.unended()[0].Spec.ID {
			t.Errorf("the import runs under the lock %+v", lock)
		}
		w.settle()
		w.wantText(p.replies[len(p.replies)-1], "**Imported** `x.y` into `a`")
		w.push(p, map[string]int{"a": 0})
		w.settle()
		w.say(p, "author", "sluice state rm -p a x.y", "is older than this plan")
		w.review(p, "reviewer", true)
		w.say(p, "author", "sluice state rm -p a x.y", "**Removed** `x.y` from the state of `a`")
		w.wantComment(second, "locked by #1")
	})
}

func TestHooksRunOnceAroundACommandAndCanStopIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.RequireApproved = false
		w.policy.Hooks = stack.Hooks{Before: []stack.Hook{{Name: "check"}}, After: []stack.Hook{{Name: "tell", On: []string{"apply"}}}}
		var ran []string
		failing := "before plan"
		w.amend = func(spec runspec.Spec, result *runspec.Result) {
			what := string(spec.Op)
			if spec.Op == runspec.RunHooks {
				what = spec.Stack.Name
			}
			if at := slices.IndexFunc(spec.StepVars, func(v stack.Setting) bool { return v.Name == "COMMAND_HAS_ERRORS" }); at >= 0 {
				what += fmt.Sprintf(" (%s)", spec.StepVars[at].Value)
			}
			if ran = append(ran, what); what == failing {
				*result = runspec.Result{Outcome: runspec.Failed, Error: "the hook check failed"}
			}
		}
		p := w.open(map[string]int{"a": 1, "b": 1})
		w.settle()
		w.wantComment(p, "the hook check failed")
		w.wantStatuses(p, vcs.Failure, vcs.Pending)
		failing = "before apply"
		w.say(p, "author", "plan", "**Planned**")
		w.say(p, "author", "apply", "**Did not apply** `a` and `b`: the hook check failed")
		failing = ""
		w.say(p, "author", "apply", "**Applied**")
		if got, want := strings.Join(ran, ", "), "before plan, before plan, plan, plan, before apply, before apply, apply, apply, after apply (false)"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if round := w.tx.Pull(p.id).ApplyRound; round != (store.Round{}) {
			t.Errorf("the round is left as %+v", round)
		}
	})
}

func TestAWaiverOfProtectIsForOneStateOneApplyAndEveryListOfApprovers(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.RequireApproved, w.guards.Protect = false, []string{"db.*"}
		w.find(stack.ProtectSet, &[]string{"replaces db.main"})
		p := w.open(map[string]int{"a": 1})
		w.settle()
		w.say(p, "reviewer", "approve_policies", "**Waived")
		w.states["a"], w.real["prod"] = "prod", "0/0"
		w.push(p, map[string]int{"a": 2})
		w.settle()
		w.wantPolicyStatus(p, vcs.Failure)
		w.say(p, "reviewer", "approve_policies", "**Waived")
		w.say(p, "author", "apply", "**Applied**")
		w.guards.Approvers = [][]string{{"reviewer"}, {"acme/sre"}}
		w.push(p, map[string]int{"a": 3})
		w.settle()
		if waivers := w.stored(p.id, "a").Waivers; len(waivers) > 0 {
			t.Errorf("the apply has left %v", waivers)
		}
		w.say(p, "reviewer", "approve_policies", "fails the policy")
		w.say(p, "operator", "approve_policies")
		w.wantPolicyStatus(p, vcs.Success)
	})
}

func TestAPushStopsAnEditThatWaitsForItsTurn(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.StateCommands = true
		p := w.ready(1)
		w.comment(p, "author", "sluice state rm x.y")
		w.hear()
		w.push(p, map[string]int{"a": 2})
		w.settle()
		w.wantText(p.replies[0], "**Failed to change the state of** `a`")
	})
}

func TestCancelledHooksStopTheirCommand(t *testing.T) {
	scenario(t, func(w *world) {
		w.policy.Hooks.Before = []stack.Hook{{Name: "check"}}
		p := w.open(map[string]int{"a": 1})
		w.hear()
		hooks := w.unended()[0]
		hooks.Stop = true
		w.tx.PutRun(hooks)
		w.settle()
		w.wantStatuses(p, vcs.Failure, vcs.Pending)
	})
}
