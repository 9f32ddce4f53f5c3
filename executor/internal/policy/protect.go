package policy

import (
	"fmt"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/action"
	"github.com/sluice/sluice/internal/stack"
)

// protected has a failure for each object that the plan destroys or replaces and a pattern covers.
func protected(patterns []string, plan *tfjson.Plan) []stack.Finding {
	covered := func(address string) bool {
		return address != "" && slices.ContainsFunc(patterns, func(pattern string) bool { return stack.MatchesAddress(pattern, address) })
	}
	var found []stack.Finding
	for _, resource := range plan.ResourceChanges {
		if !action.OnObject(resource) || !covered(resource.Address) && !covered(resource.PreviousAddress) {
			continue
		}
		message := harm(resource, plan)
		if message == "" {
			continue
		}
		if action.Moves(resource) {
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
	switch actions := action.Of(resource); {
	case !action.Known(actions):
		return fmt.Sprintf("the plan has the unknown action %q for %s", actions, object)
	case action.Replaces(actions):
		return "the plan replaces " + object
	case actions.Delete():
		return "the plan destroys " + object
	case !actions.Forget():
	// That is the second half of a replacement.
	case resource.DeposedKey != "":
		return "the plan forgets " + object
	// That is a replacement under another address.
	case slices.ContainsFunc(plan.ResourceChanges, func(other *tfjson.ResourceChange) bool {
		return action.OnObject(other) && other.Type == resource.Type && other.Type != "" && action.Of(other).Create()
	}):
		return "the plan forgets " + object + " and creates a new " + resource.Type
	}
	return ""
}
