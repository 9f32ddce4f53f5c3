package origin

import (
	"encoding/json"
	"slices"

	"github.com/zclconf/go-cty/cty"
)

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
