package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/golden"
)

func TestKeysArePinned(t *testing.T) { golden.Pin(t, "keys", fileKeys()) }

// fileKeys returns a line for each value that sluice.yaml can have.
func fileKeys() []string {
	shape := golden.Shape{Tag: "yaml", ReadAs: map[reflect.Type]reflect.Type{
		reflect.TypeFor[Workflows](): reflect.TypeFor[map[string]stages](),
		reflect.TypeFor[Hooks]():     reflect.TypeFor[hookLists](),
		reflect.TypeFor[pattern]():   reflect.TypeFor[string](),
		reflect.TypeFor[step]():      stepAsStruct(),
		// The walk would end at stackKeys within stackKeys.
		reflect.TypeFor[override](): overrideAsStruct(),
	}}
	return shape.Keys("", reflect.TypeFor[file]())
}

func structOf(keys map[string]reflect.Type) reflect.Type {
	var fields []reflect.StructField
	for key, of := range keys {
		fields = append(fields, reflect.StructField{Name: strings.ToUpper(key), Type: of, Tag: reflect.StructTag(fmt.Sprintf("yaml:%q", key))})
	}
	return reflect.StructOf(fields)
}

func stepAsStruct() reflect.Type {
	keys := map[string]reflect.Type{
		"run": reflect.TypeFor[runKeys](), "multienv": reflect.TypeFor[printingKeys](), "env": reflect.TypeFor[envKeys](), "show": reflect.TypeFor[struct{}](),
	}
	for _, name := range slices.DeleteFunc(slices.Clone(stepNames), func(name string) bool { return keys[name] != nil }) {
		keys[name] = reflect.TypeFor[builtInKeys]()
	}
	return structOf(keys)
}

func overrideAsStruct() reflect.Type {
	fields, keys := map[string]reflect.Value{}, map[string]reflect.Type{}
	collectFields(reflect.ValueOf(override{}), fields)
	for key, field := range fields {
		_, err := Parse(fmt.Appendf(nil, "defaults: {overrides: {a: {%s: null}}}", key))
		if err == nil || !strings.Contains(err.Error(), "is not a setting of one stack") {
			keys[key] = field.Type()
		}
	}
	return structOf(keys)
}
