package policy

import (
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/internal/stack"
)

// protected has a failure for each object that the plan deletes and a pattern covers.
func protected(patterns []string, plan *tfjson.Plan) []stack.Finding {
	covered := func(address string) bool {
		return address != "" && slices.ContainsFunc(patterns, func(pattern string) bool { return stack.MatchesAddress(pattern, address) })
	}
	var found []stack.Finding
	for _, resource := range plan.ResourceChanges {
		if resource.Mode != tfjson.ManagedResourceMode || resource.Change == nil || !slices.Contains(resource.Change.Actions, tfjson.ActionDelete) {
			continue
		}
		if !covered(resource.Address) && !covered(resource.PreviousAddress) {
			continue
		}
		message := "the plan destroys " + resource.Address
		switch {
		case resource.Change.Actions.Replace():
			message = "the plan replaces " + resource.Address
		case resource.DeposedKey != "":
			message = "the plan destroys the deposed object " + resource.DeposedKey + " of " + resource.Address
		}
		if resource.PreviousAddress != "" && resource.PreviousAddress != resource.Address {
			message += ", which was " + resource.PreviousAddress
		}
		found = append(found, stack.Finding{Set: stack.ProtectSet, Severity: stack.Failure, Message: message})
	}
	return found
}
