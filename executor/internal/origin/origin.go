// Package origin tells which of a plan's changes a provider is being asked to
// make. The call carries no address, and ids are not unique, so it goes by values.
package origin

import (
	"encoding/json"
	"slices"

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

// Candidates returns every object whose planned change fits the call, in the plan's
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

// expected is a value in a plan's JSON. unknown has the same shape, and is true
// wherever the plan did not know.
type expected struct{ value, unknown any }

func (e expected) allows(actual cty.Value) bool {
	switch {
	case e.unknown == true:
		return true
	case !actual.IsKnown():
		return false
	case actual.IsNull():
		return e.empty()
	}
	_, isObject := e.value.(map[string]any)
	_, isArray := e.value.([]any)
	switch kind := actual.Type(); {
	case kind == cty.String:
		return e.value == actual.AsString() || e.value == nil && actual.AsString() == ""
	case kind == cty.Bool:
		return e.value == actual.True()
	case kind == cty.Number:
		text, _ := e.value.(json.Number)
		number, err := cty.ParseNumberVal(text.String())
		return err == nil && number.Equals(actual).True()
	case e.value == nil:
		return actual.LengthInt() == 0
	case kind.IsObjectType(), kind.IsMapType():
		return isObject && e.allowsMembers(actual.AsValueMap())
	case kind.IsSetType():
		return isArray && e.allowsSet(actual.AsValueSlice())
	}
	return isArray && slices.EqualFunc(e.elements(), actual.AsValueSlice(), expected.allows)
}

// empty is as good as null, since the older plugin SDK mixes the two up.
func (e expected) empty() bool {
	switch value := e.value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0 && len(e.members()) == 0
	}
	return e.value == nil || e.value == ""
}

// members include the unknown ones, which the plan's value leaves out.
func (e expected) members() map[string]expected {
	values, _ := e.value.(map[string]any)
	unknown, _ := e.unknown.(map[string]any)
	members := map[string]expected{}
	for name := range unknown {
		members[name] = expected{unknown: unknown[name]}
	}
	for name := range values {
		members[name] = expected{values[name], unknown[name]}
	}
	return members
}

func (e expected) elements() []expected {
	values, _ := e.value.([]any)
	unknown, _ := e.unknown.([]any)
	elements := make([]expected, len(values))
	for i, value := range values {
		if elements[i].value = value; i < len(unknown) {
			elements[i].unknown = unknown[i]
		}
	}
	return elements
}

func (e expected) allowsMembers(actual map[string]cty.Value) bool {
	members := e.members()
	for name := range members {
		if _, found := actual[name]; !found {
			return false
		}
	}
	for name, value := range actual {
		if !members[name].allows(value) {
			return false
		}
	}
	return true
}

// allowsSet minds neither order nor number: as its unknowns become known, a
// set's elements are sorted anew and can merge.
func (e expected) allowsSet(actual []cty.Value) bool {
	elements := e.elements()
	for _, element := range elements {
		if !slices.ContainsFunc(actual, element.allows) {
			return false
		}
	}
	for _, value := range actual {
		if !slices.ContainsFunc(elements, func(element expected) bool { return element.allows(value) }) {
			return false
		}
	}
	return true
}
