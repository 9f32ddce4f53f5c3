package decide

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// checks names what a stack's plans are judged by, so that other rules need another plan.
func checks(rules stack.Guards) string {
	var spelled strings.Builder
	for _, pattern := range rules.Protect {
		fmt.Fprintf(&spelled, " %q", pattern)
	}
	for _, set := range rules.Policies {
		fmt.Fprintf(&spelled, " %q %q %q", set.Name, set.Path, set.Args)
	}
	return spelled.String()
}

// setOf gives who may waive a finding. For protect, and for a set with no
// owners, those are whoever may approve the stack.
func setOf(s *store.Stack, finding stack.Finding) stack.PolicySet {
	set := stack.PolicySet{Name: finding.Set}
	if at := slices.IndexFunc(s.Rules.Policies, func(known stack.PolicySet) bool { return known.Name == finding.Set }); at >= 0 {
		set = s.Rules.Policies[at]
	}
	if len(set.Owners) == 0 {
		set.Owners = slices.Concat(s.Rules.Approvers...)
		set.NotTheAuthor = set.NotTheAuthor || s.Rules.RequireApproved || len(set.Owners) > 0
	}
	return set
}

func (w words) mayWaive(set stack.PolicySet, person store.Person) bool {
	return (len(set.Owners) == 0 || listed(person, set.Owners)) && (!set.NotTheAuthor || !strings.EqualFold(person.User, w.pull.Author))
}

// waivedBy gives the owners who have waived a finding, and whether they are enough.
func (w words) waivedBy(s *store.Stack, finding stack.Finding) (users []string, enough bool) {
	set := setOf(s, finding)
	var people []store.Person
	for _, waiver := range s.Waivers {
		if waiver.Finding == finding.Key && waiver.State == s.State && w.mayWaive(set, waiver.By) {
			users, people = append(users, waiver.By.User), append(people, waiver.By)
		}
	}
	// As with an approval, a stack that has taken on another's guards needs one from each list.
	owned := slices.ContainsFunc(s.Rules.Policies, func(known stack.PolicySet) bool { return known.Name == set.Name && len(known.Owners) > 0 })
	return users, len(users) >= max(set.Waivers, 1) && (owned || len(missingApprovers(s, people, "%s")) == 0)
}

// blocking gives the findings that keep a stack's plan from being applied.
func (w words) blocking(s *store.Stack) []stack.Finding {
	if !hasPlan(s) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Plan.Findings), func(finding stack.Finding) bool {
		_, waived := w.waivedBy(s, finding)
		return waived || finding.Severity == stack.Warning
	})
}

func ownersHint(set stack.PolicySet) comment.Markdown {
	who := comment.Markdown("a writer")
	if len(set.Owners) > 0 {
		who = comment.Join(codes(set.Owners), " or ")
	}
	if set.NotTheAuthor {
		who += " (not the author)"
	}
	if set.Waivers > 1 {
		who = comment.Format("%s, %s in all,", who, comment.Count(set.Waivers, "owner"))
	}
	return who
}

// policyBarriers has a line for each set with findings that block.
func (w words) policyBarriers(s *store.Stack) []comment.Markdown {
	var lines []comment.Markdown
	for _, finding := range w.blocking(s) {
		line := comment.Format("its plan fails the policy %s. Fix that, or have %s comment `approve_policies`", comment.Code(finding.Set), ownersHint(setOf(s, finding)))
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (d *decision) approvePolicies(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	const notWaived = "Did not waive the findings of"
	asked := order.Command
	if !hasPlan(s) {
		return nothingToDo, "it has no plan with changes"
	}
	findings := slices.DeleteFunc(slices.Clone(s.Plan.Findings), func(finding stack.Finding) bool {
		return finding.Severity == stack.Warning || asked.PolicySet != "" && finding.Set != asked.PolicySet
	})
	switch {
	case len(findings) == 0:
		return nothingToDo, "it has no such finding"
	case !asked.TakeBack && s.ShownAt(order.Made) != s.Plan.Fingerprint:
		return notWaived, "they were shown only after that comment was made. Review them, then comment again"
	}
	var own int
	for _, finding := range findings {
		if !d.mayWaive(setOf(s, finding), order.By) {
			continue
		}
		own++
		s.Waivers = slices.DeleteFunc(s.Waivers, func(waiver store.Waiver) bool {
			return waiver.Finding == finding.Key && (asked.TakeBack || strings.EqualFold(waiver.By.User, order.By.User))
		})
		if !asked.TakeBack {
			s.Waivers = append(s.Waivers, store.Waiver{Finding: finding.Key, State: s.State, By: order.By})
		}
	}
	switch left := comment.Join(d.policyBarriers(s), "; "); {
	case own == 0:
		return notWaived, comment.Format("that is for %s to do", ownersHint(setOf(s, findings[0])))
	case asked.TakeBack:
		return "Took back the waivers of", left
	default:
		return comment.Format("Waived %s of", comment.Count(own, "finding")), left
	}
}

// dropSpentWaivers ends those whose findings a new plan lacks, so that none comes back waived.
func dropSpentWaivers(s *store.Stack, findings []stack.Finding) {
	s.Waivers = slices.DeleteFunc(s.Waivers, func(waiver store.Waiver) bool {
		return !slices.ContainsFunc(findings, func(finding stack.Finding) bool { return finding.Key == waiver.Finding })
	})
}

func (w words) findings(s *store.Stack) []comment.Finding {
	if !hasPlan(s) {
		return nil
	}
	var shown []comment.Finding
	for _, finding := range s.Plan.Findings {
		users, waived := w.waivedBy(s, finding)
		shown = append(shown, comment.Finding{Finding: finding, WaivedBy: users, Blocks: !waived && finding.Severity != stack.Warning})
	}
	return shown
}

func (w words) policyStatus() (vcs.StatusState, string) {
	p := w.pull
	failing := count(p, func(s *store.Stack) bool { return len(w.blocking(s)) > 0 })
	unchecked := count(p, func(s *store.Stack) bool {
		return checks(s.Rules) != "" && !s.Done && !s.Dormant && (planning(s) || inPhase(store.Idle, store.PlanFailed)(s) && len(s.WaitsFor) == 0)
	})
	switch {
	case failing > 0:
		return vcs.Failure, stacks(failing) + " failed a policy"
	case p.Problem != "" || unchecked > 0:
		return vcs.Pending, "Waiting for plans"
	}
	return vcs.Success, "No finding blocks an apply"
}
