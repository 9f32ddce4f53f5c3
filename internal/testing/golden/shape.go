package golden

import (
	"cmp"
	"encoding"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Shape tells how Go types are written as JSON or YAML.
type Shape struct {
	// Tag is "json" or "yaml".
	Tag string
	// ReadAs gives, for a type that reads itself, the plain one that it is written like.
	ReadAs map[reflect.Type]reflect.Type
}

// Keys returns a line such as "stacks[].vars.* text" for each value below a type.
func (s Shape) Keys(name string, of reflect.Type) []string { return s.walk(name, of, nil) }

// walk ends at a struct that is within itself.
func (s Shape) walk(path string, of reflect.Type, within []reflect.Type) []string {
	switch of = cmp.Or(s.ReadAs[of], of); {
	case of.Kind() == reflect.Pointer:
		return s.walk(path, of.Elem(), within)
	case of == reflect.TypeFor[time.Duration]():
		return []string{path + " duration"}
	case of.Kind() == reflect.String, reflect.PointerTo(of).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return []string{path + " text"}
	case of.Kind() == reflect.Slice:
		return s.walk(path+"[]", of.Elem(), within)
	case of.Kind() == reflect.Map:
		return s.walk(path+".*", of.Elem(), within)
	case of.Kind() != reflect.Struct:
		return []string{path + " " + of.Kind().String()}
	case slices.Contains(within, of):
		return nil
	}
	var lines []string
	for field := range of.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get(s.Tag), ",")
		switch {
		case key == "" && (field.Anonymous || options == "inline"):
			lines = append(lines, s.walk(path, field.Type, append(within, of))...)
		case key != "-" && field.IsExported() && (key != "" || s.Tag == "json"):
			lines = append(lines, s.walk(strings.TrimPrefix(path+"."+cmp.Or(key, field.Name), "."), field.Type, append(within, of))...)
		}
	}
	if lines == nil && path != "" {
		return []string{path + " value"}
	}
	return lines
}
