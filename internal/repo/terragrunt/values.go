package terragrunt

import (
	"maps"

	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// truthOf reads a flag. One that is not set is known to be false.
func truthOf(value cty.Value) (holds, known bool) {
	if value.IsNull() {
		return false, true
	}
	return hclsafe.Truth(value)
}

// fieldsOf gives a new map of an object's fields. Null has none.
func fieldsOf(value cty.Value) (fields map[string]cty.Value, known bool) {
	fields = map[string]cty.Value{}
	if value.IsNull() {
		return fields, true
	}
	if !isObject(value) {
		return fields, false
	}
	maps.Copy(fields, value.AsValueMap())
	return fields, true
}

func isObject(value cty.Value) bool {
	return value.IsKnown() && !value.IsNull() && (value.Type().IsObjectType() || value.Type().IsMapType())
}

// fieldOf is null for a field that is absent, and unknown if the object is.
func fieldOf(value cty.Value, name string) cty.Value {
	fields, known := fieldsOf(value)
	if !known {
		return cty.DynamicVal
	}
	if field, ok := fields[name]; ok {
		return field
	}
	return cty.NullVal(cty.DynamicPseudoType)
}
