package policy

import (
	"encoding/json"
	"maps"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"
)

// shortestMasked leaves out values such as 0, which would match all over a message.
const shortestMasked = 3

// sensitiveValues gives what the plan marks as sensitive, any of which a policy can quote.
func sensitiveValues(plan *tfjson.Plan) []string {
	if plan == nil {
		return nil
	}
	values := valueSet{}
	changes := slices.Collect(maps.Values(plan.OutputChanges))
	for _, resource := range slices.Concat(plan.ResourceChanges, plan.ResourceDrift) {
		changes = append(changes, resource.Change)
	}
	for _, change := range changes {
		if change != nil {
			values.add(change.Before, change.BeforeSensitive)
			values.add(change.After, change.AfterSensitive)
			// Terraform's plan of a replacement lacks the marks that come from the configuration.
			values.add(change.After, change.BeforeSensitive)
		}
	}
	if plan.Config != nil && plan.Config.RootModule != nil {
		for name, declared := range plan.Config.RootModule.Variables {
			if given := plan.Variables[name]; given != nil && declared != nil {
				values.add(given.Value, declared.Sensitive)
			}
		}
	}
	// Data sources that were read while planning are only here.
	if plan.PriorState != nil && plan.PriorState.Values != nil {
		values.addModule(plan.PriorState.Values.RootModule)
	}
	return slices.Collect(maps.Keys(values))
}

type valueSet map[string]bool

func (s valueSet) addModule(module *tfjson.StateModule) {
	if module == nil {
		return
	}
	for _, resource := range module.Resources {
		var marks any
		_ = json.Unmarshal(resource.SensitiveValues, &marks) // Old engines give none.
		s.add(resource.AttributeValues, marks)
	}
	for _, child := range module.ChildModules {
		s.addModule(child)
	}
}

// add takes decoded JSON. The marks have the value's shape, with true where all below is sensitive.
func (s valueSet) add(value, marks any) {
	whole := marks == true
	switch value := value.(type) {
	case string:
		if whole && len(value) >= shortestMasked {
			s[value] = true
		}
	case json.Number:
		s.add(value.String(), marks)
	case map[string]any:
		members, _ := marks.(map[string]any)
		for name, member := range value {
			if whole {
				s.add(member, true)
			} else {
				s.add(member, members[name])
			}
		}
	case []any:
		elements, _ := marks.([]any)
		for i, element := range value {
			if i < len(elements) {
				s.add(element, elements[i])
			} else {
				s.add(element, whole)
			}
		}
	}
}
