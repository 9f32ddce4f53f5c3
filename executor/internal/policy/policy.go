// Package policy judges a plan by protected addresses and by conftest's policy sets.
package policy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/planfile"
	"github.com/sluice/sluice/executor/internal/sensitive"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

const (
	// mostPerKind bounds the findings of one set and severity.
	mostPerKind    = 50
	longestMessage = 1000
)

// Plan is what is judged. One that Sluice cannot read has only a Digest.
type Plan struct {
	// Text is the engine's own JSON, which has fields that Parsed lacks.
	Text   []byte
	Parsed *tfjson.Plan
	Digest string
}

// Judge holds what a plan is judged by.
type Judge struct {
	Protect  []string
	Sets     []stack.PolicySet
	Conftest Conftest
	// Checkout is left out of messages, since each plan has its own.
	Checkout string
	Masker   *secret.Masker
}

const unreadable = "the workflow left no plan that Sluice can read; have it save one to $PLANFILE"

// Findings are sorted, masked and bounded. A check that cannot be made is one of them.
func (j Judge) Findings(ctx context.Context, plan Plan) []stack.Finding {
	var found []stack.Finding
	switch {
	case len(j.Protect) == 0:
	case plan.Parsed == nil:
		found = append(found, uncheckable(stack.ProtectSet, unreadable))
	default:
		found = protected(j.Protect, plan.Parsed)
	}
	for _, set := range j.Sets {
		if plan.Parsed == nil {
			found = append(found, uncheckable(set.Name, unreadable))
			continue
		}
		own, err := j.Conftest.test(ctx, set, plan.Text)
		if err != nil {
			own = append(own, uncheckable(set.Name, err.Error()))
		}
		found = append(found, own...)
	}
	if len(found) == 0 {
		return nil
	}
	return j.publish(found, plan)
}

func uncheckable(set, why string) stack.Finding {
	return stack.Finding{Set: set, Severity: stack.CheckerError, Message: why}
}

func (j Judge) publish(found []stack.Finding, plan Plan) []stack.Finding {
	for i := range found {
		f := &found[i]
		if j.Checkout != "" {
			f.Message = strings.ReplaceAll(f.Message, j.Checkout, ".")
		}
		f.Key = keyOf(*f, f.Message)
		// The same error can hide anything, so its waiver must end when the changes differ.
		if f.Severity == stack.CheckerError {
			f.Key = keyOf(*f, f.Message, plan.Digest)
		}
	}
	// The severities' names sort from the gravest.
	slices.SortFunc(found, func(a, b stack.Finding) int {
		return cmp.Or(cmp.Compare(a.Set, b.Set), cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Message, b.Message))
	})
	found = bounded(slices.Compact(found))
	masker := j.Masker.With()
	if plan.Parsed != nil {
		sensitive.Plan(masker, plan.Parsed)
	}
	for i := range found {
		found[i].Message = clip(masker.Mask(found[i].Message))
	}
	return found
}

func keyOf(f stack.Finding, parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", f.Set, f.Severity, parts)))
}

// bounded has one finding stand for all that are too many, with a key that changes when any of them does.
func bounded(sorted []stack.Finding) []stack.Finding {
	var kept []stack.Finding
	for len(sorted) > 0 {
		first := sorted[0]
		end := slices.IndexFunc(sorted, func(f stack.Finding) bool { return f.Set != first.Set || f.Severity != first.Severity })
		if end < 0 {
			end = len(sorted)
		}
		kept = append(kept, sorted[:min(end, mostPerKind)]...)
		if end > mostPerKind {
			var keys []string
			for _, f := range sorted[mostPerKind:end] {
				keys = append(keys, f.Key)
			}
			first.Message, first.Key = fmt.Sprintf("and %d more, which are not listed", len(keys)), keyOf(first, keys...)
			kept = append(kept, first)
		}
		sorted = sorted[end:]
	}
	return kept
}

func clip(message string) string {
	if len(message) <= longestMessage {
		return message
	}
	return strings.ToValidUTF8(message[:longestMessage], "") + "…"
}

// protected has a failure for each object that the plan destroys or replaces and a pattern covers.
func protected(patterns []string, plan *tfjson.Plan) []stack.Finding {
	covered := func(address string) bool {
		return address != "" && slices.ContainsFunc(patterns, func(pattern string) bool { return stack.MatchesAddress(pattern, address) })
	}
	var found []stack.Finding
	for _, resource := range plan.ResourceChanges {
		if !planfile.OnObject(resource) || !covered(resource.Address) && !covered(resource.PreviousAddress) {
			continue
		}
		message := harm(resource, plan)
		if message == "" {
			continue
		}
		if planfile.Moves(resource) {
			message += ", which was " + resource.PreviousAddress
		}
		found = append(found, stack.Finding{Set: stack.ProtectSet, Severity: stack.Failure, Message: message})
	}
	return found
}

// harm words what a change does to its object, or returns "" if the object stays and nothing takes its place.
func harm(resource *tfjson.ResourceChange, plan *tfjson.Plan) string {
	object := resource.Address
	if resource.DeposedKey != "" {
		object = "the deposed object " + resource.DeposedKey + " of " + object
	}
	switch actions := planfile.ActionsOf(resource); {
	case !planfile.KnownActions(actions):
		return fmt.Sprintf("the plan has the unknown action %q for %s", actions, object)
	case planfile.Replaces(actions):
		return "the plan replaces " + object
	case actions.Delete():
		return "the plan destroys " + object
	case !actions.Forget():
	// That is the second half of a replacement.
	case resource.DeposedKey != "":
		return "the plan forgets " + object
	// That is a replacement under another address.
	case slices.ContainsFunc(plan.ResourceChanges, func(other *tfjson.ResourceChange) bool {
		return planfile.OnObject(other) && other.Type == resource.Type && other.Type != "" && planfile.ActionsOf(other).Create()
	}):
		return "the plan forgets " + object + " and creates a new " + resource.Type
	}
	return ""
}
