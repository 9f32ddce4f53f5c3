// Package origin tells which of a plan's changes a provider is being asked to
// make. The call carries no address, and ids are not unique, so it goes by values.
package origin

import (
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/zclconf/go-cty/cty"
)

// Call is an ApplyResourceChange. Prior is null for a create, and Planned for a delete.
type Call struct {
	// Provider is a source address, with its host.
	Provider, Type string
	Prior, Planned cty.Value
}

// Object is a resource instance, or one of its deposed objects.
type Object struct {
	Address, Deposed string
}

// Candidates gives every object whose planned change fits the call, in the plan's
// order. There are several where changes differ only in what the plan did not
// know, and none where a provider has departed from its plan. The changes must
// have been read with json.Number.
func Candidates(changes []*tfjson.ResourceChange, call Call) []Object {
	var found []Object
	for _, c := range changes {
		if c.Mode == tfjson.ManagedResourceMode && c.Type == call.Type && c.ProviderName == call.Provider && c.Change != nil && call.fits(c.Change) {
			found = append(found, Object{Address: c.Address, Deposed: c.DeposedKey})
		}
	}
	return found
}

func (call Call) fits(change *tfjson.Change) bool {
	action := tfjson.ActionUpdate
	switch {
	case call.Prior.IsNull():
		action = tfjson.ActionCreate
	case call.Planned.IsNull():
		action = tfjson.ActionDelete
	}
	for _, planned := range change.Actions {
		if planned == action {
			if plainlyDiffer(change.Before, call.Prior) || plainlyDiffer(change.After, call.Planned) {
				return false
			}
			return (call.Prior.IsNull() || expected{value: change.Before}.allows(call.Prior)) &&
				(call.Planned.IsNull() || expected{value: change.After, unknown: change.AfterUnknown}.allows(call.Planned))
		}
	}
	return false
}

// plainlyDiffer is a short cut, since each call is held against every change of its type.
func plainlyDiffer(planned any, actual cty.Value) bool {
	members, _ := planned.(map[string]any)
	if actual.IsNull() || !actual.IsKnown() || !actual.Type().IsObjectType() {
		return false
	}
	for name, member := range members {
		if text, _ := member.(string); text != "" && actual.Type().HasAttribute(name) {
			if value := actual.GetAttr(name); value.Type() == cty.String && value.IsKnown() && !value.IsNull() && value.AsString() != text {
				return true
			}
		}
	}
	return false
}
