package hclsafe

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

func decoder(decode func(text string) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}}, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return decode(args[0].AsString()) },
	})
}

// decodeJSON does not use cty's decoder, which reads a text again at each level of nesting.
func decodeJSON(text string) (cty.Value, error) {
	reader := json.NewDecoder(strings.NewReader(text))
	reader.UseNumber()
	var document any
	if err := reader.Decode(&document); err != nil {
		return cty.NilVal, err
	}
	return fromJSON(document, 0), nil
}

func fromJSON(node any, depth int) cty.Value {
	const maxDepth, maxDigits = 64, 100
	if depth > maxDepth {
		return cty.DynamicVal
	}
	switch node := node.(type) {
	case nil:
		return cty.NullVal(cty.DynamicPseudoType)
	case bool:
		return cty.BoolVal(node)
	case string:
		return cty.StringVal(node)
	case json.Number:
		if len(node) <= maxDigits {
			if number, err := cty.ParseNumberVal(node.String()); err == nil {
				return number
			}
		}
	case []any:
		items := make([]cty.Value, len(node))
		for i, item := range node {
			items[i] = fromJSON(item, depth+1)
		}
		return cty.TupleVal(items)
	case map[string]any:
		fields := make(map[string]cty.Value, len(node))
		for name, field := range node {
			fields[name] = fromJSON(field, depth+1)
		}
		return cty.ObjectVal(fields)
	}
	return cty.DynamicVal
}

// costlyYAML matches an anchor, whose aliases multiply, and a line that is long
// enough to nest deeply.
var costlyYAML = regexp.MustCompile(`(^|[\s\[{,:])&[^\s&]|[^\n]{1000}`)

// decodeYAML gives unknown for what it cannot read, since the engine's parser is another.
func decodeYAML(text string) (cty.Value, error) {
	const maxSize, maxBrackets = 32 << 10, 500
	if len(text) <= maxSize && strings.Count(text, "[")+strings.Count(text, "{") <= maxBrackets && !costlyYAML.MatchString(text) {
		if converted, err := yaml.YAMLToJSON([]byte(text)); err == nil {
			return decodeJSON(string(converted))
		}
	}
	return cty.DynamicVal, nil
}
