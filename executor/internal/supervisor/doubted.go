package supervisor

import (
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
)

// createdAmong returns those of the addresses at which the plan creates an object.
func createdAmong(addresses []string, plan *tfjson.Plan) []string {
	var created []string
	for _, resource := range plan.ResourceChanges {
		if resource.Change != nil && slices.Contains(resource.Change.Actions, tfjson.ActionCreate) && slices.Contains(addresses, resource.Address) {
			created = append(created, resource.Address)
		}
	}
	return created
}
