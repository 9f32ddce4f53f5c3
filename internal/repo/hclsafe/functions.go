package hclsafe

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// Functions returns a new map of Terraform's pure functions, for use with Eval,
// which has try and can built in. A call that would be costly returns unknown.
func Functions() map[string]function.Function {
	all := maps.Clone(linear)
	maps.Copy(all, pairwise)
	return all
}

// linear functions do work in proportion to their arguments, or check first.
var linear = map[string]function.Function{
	"abs":          stdlib.AbsoluteFunc,
	"alltrue":      quantifier(false),
	"anytrue":      quantifier(true),
	"base64encode": textFunc(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
	"basename":     textFunc(path.Base),
	"ceil":         stdlib.CeilFunc,
	"chomp":        stdlib.ChompFunc,
	"coalesce":     dynamicFunc(coalesce),
	"coalescelist": stdlib.CoalesceListFunc,
	"compact":      stdlib.CompactFunc,
	"contains":     stdlib.ContainsFunc,
	"csvdecode":    guarded(stdlib.CSVDecodeFunc, csvIsSmall),
	"dirname":      textFunc(path.Dir),
	"element":      stdlib.ElementFunc,
	"endswith":     textTest(strings.HasSuffix),
	"flatten":      stdlib.FlattenFunc,
	"floor":        stdlib.FloorFunc,
	"format":       guarded(stdlib.FormatFunc, formatIsSmall),
	"formatlist":   guarded(stdlib.FormatListFunc, func(args []cty.Value) bool { return formatIsSmall(args) && productIsSmall(args) }),
	"index":        dynamicFunc(index),
	"join":         guarded(stdlib.JoinFunc, productIsSmall),
	"jsondecode":   decoder(decodeJSON),
	"jsonencode":   stdlib.JSONEncodeFunc,
	"keys":         stdlib.KeysFunc,
	"length":       dynamicFunc(length),
	"lookup":       dynamicFunc(lookup),
	"lower":        stdlib.LowerFunc,
	"max":          stdlib.MaxFunc,
	"merge":        stdlib.MergeFunc,
	"min":          stdlib.MinFunc,
	"nonsensitive": dynamicFunc(identity),
	"one":          dynamicFunc(one),
	"range":        stdlib.RangeFunc,
	"regex":        guarded(stdlib.RegexFunc, func(args []cty.Value) bool { return searchIsSmall(args[0], args[1], 1) }),
	"regexall":     guarded(stdlib.RegexAllFunc, func(args []cty.Value) bool { return searchIsSmall(args[0], args[1], len(args[1].AsString())) }),
	"replace":      dynamicFunc(replace),
	"reverse":      stdlib.ReverseListFunc,
	"sensitive":    dynamicFunc(identity),
	"slice":        stdlib.SliceFunc,
	"sort":         stdlib.SortFunc,
	"split":        guarded(stdlib.SplitFunc, splitIsSmall),
	"startswith":   textTest(strings.HasPrefix),
	"strcontains":  textTest(strings.Contains),
	"strrev":       stdlib.ReverseFunc,
	"substr":       stdlib.SubstrFunc,
	"title":        stdlib.TitleFunc,
	"tobool":       stdlib.MakeToFunc(cty.Bool),
	"tonumber":     guarded(stdlib.MakeToFunc(cty.Number), func(args []cty.Value) bool { return !isHuge(args[0]) }),
	"tostring":     stdlib.MakeToFunc(cty.String),
	"trim":         guarded(stdlib.TrimFunc, func(args []cty.Value) bool { return len(args[1].AsString()) < 256 }),
	"trimprefix":   stdlib.TrimPrefixFunc,
	"trimspace":    stdlib.TrimSpaceFunc,
	"trimsuffix":   stdlib.TrimSuffixFunc,
	"upper":        stdlib.UpperFunc,
	"values":       stdlib.ValuesFunc,
	"yamldecode":   decoder(decodeYAML),
	"zipmap":       stdlib.ZipmapFunc,
}

// pairwise functions compare each element, or its type, with every other.
var pairwise = map[string]function.Function{
	"chunklist":       stdlib.ChunklistFunc,
	"concat":          stdlib.ConcatFunc,
	"distinct":        stdlib.DistinctFunc,
	"setintersection": stdlib.SetIntersectionFunc,
	"setproduct":      guarded(stdlib.SetProductFunc, combinationsAreFew),
	"setsubtract":     stdlib.SetSubtractFunc,
	"setunion":        stdlib.SetUnionFunc,
	"tolist":          stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)),
	"tomap":           stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
	"toset":           stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
}

var errArguments = errors.New("invalid arguments")

// guarded calls f only with known arguments that are affordable.
func guarded(f function.Function, affordable func(args []cty.Value) bool) function.Function {
	return function.New(&function.Spec{
		Params: f.Params(), VarParam: f.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if !cty.TupleVal(args).IsWhollyKnown() || !affordable(args) {
				return cty.DynamicVal, nil
			}
			return f.Call(args)
		},
	})
}

func productIsSmall(args []cty.Value) bool {
	s := sizeOf(args...)
	return s.nodes*s.bytes <= 8*maxWeight
}

func splitIsSmall(args []cty.Value) bool {
	return strings.Count(args[1].AsString(), args[0].AsString()) < maxWeight/nodeWeight
}

func csvIsSmall(args []cty.Value) bool {
	text := args[0].AsString()
	header, _, _ := strings.Cut(text, "\n")
	return strings.Count(text, "\n")*(len(header)+nodeWeight) <= maxWeight && strings.Count(text, ",") < maxWeight/nodeWeight
}

func combinationsAreFew(args []cty.Value) bool {
	combinations := 1
	for _, arg := range args {
		if combinations *= max(arg.LengthInt(), 1); combinations > maxUnified {
			return false
		}
	}
	return combinations*sizeOf(args...).weight() <= 16*maxWeight
}

var (
	wideVerb    = regexp.MustCompile(`%[^a-zA-Z%]*\d{3}`)
	numericVerb = regexp.MustCompile(`%[^a-zA-Z%]*[bdoxXeEfgG]`)
)

func formatIsSmall(args []cty.Value) bool {
	format, huge := args[0].AsString(), false
	if numericVerb.MatchString(format) {
		_ = cty.Walk(cty.TupleVal(args[1:]), func(_ cty.Path, value cty.Value) (bool, error) {
			huge = huge || isHuge(value)
			return true, nil
		})
	}
	return !huge && !wideVerb.MatchString(format) && strings.Count(format, "%")*sizeOf(args...).weight() <= maxWeight
}

// searchIsSmall bounds a number of searches, each of which may run every
// instruction of the pattern on every byte.
func searchIsSmall(pattern, text cty.Value, searches int) bool {
	const maxPattern, maxSteps = 256, 1 << 20
	if len(pattern.AsString()) > maxPattern {
		return false
	}
	parsed, err := syntax.Parse(pattern.AsString(), syntax.Perl)
	if err != nil {
		return true
	}
	program, err := syntax.Compile(parsed.Simplify())
	return err == nil && len(program.Inst) <= 4*maxPattern && len(program.Inst)*len(text.AsString())*searches <= maxSteps
}

func textFunc(change func(string) string) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}}, Type: function.StaticReturnType(cty.String),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.StringVal(change(args[0].AsString())), nil
		},
	})
}

func textTest(test func(string, string) bool) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Type: cty.String}, {Type: cty.String}}, Type: function.StaticReturnType(cty.Bool),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			return cty.BoolVal(test(args[0].AsString(), args[1].AsString())), nil
		},
	})
}

// dynamicFunc takes arguments of any number and type, of which the first is
// known. cty turns a panic over a wrong one into an error.
func dynamicFunc(impl func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params:   []function.Parameter{{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true}},
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true, AllowUnknown: true},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	})
}

func identity(args []cty.Value) (cty.Value, error) { return args[0], nil }

func coalesce(args []cty.Value) (cty.Value, error) {
	for _, arg := range args {
		if !arg.IsKnown() || !arg.IsNull() && !arg.RawEquals(cty.StringVal("")) {
			return arg, nil
		}
	}
	return cty.NilVal, errArguments
}

func length(args []cty.Value) (cty.Value, error) {
	if args[0].Type() == cty.String {
		return stdlib.Strlen(args[0])
	}
	if args[0].Type().IsSetType() {
		return args[0].Length(), nil
	}
	return cty.NumberIntVal(int64(args[0].LengthInt())), nil
}

func lookup(args []cty.Value) (cty.Value, error) {
	key, known := Text(args[1])
	if !known {
		return cty.DynamicVal, nil
	}
	if value, ok := args[0].AsValueMap()[key]; ok {
		return value, nil
	}
	if len(args) < 3 {
		return cty.NilVal, errArguments
	}
	return args[2], nil
}

func index(args []cty.Value) (cty.Value, error) {
	if !cty.TupleVal(args).IsWhollyKnown() {
		return cty.DynamicVal, nil
	}
	if i := slices.IndexFunc(args[0].AsValueSlice(), args[1].RawEquals); i >= 0 {
		return cty.NumberIntVal(int64(i)), nil
	}
	return cty.NilVal, errArguments
}

func one(args []cty.Value) (cty.Value, error) {
	switch items := args[0].AsValueSlice(); len(items) {
	case 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	case 1:
		return items[0], nil
	}
	return cty.NilVal, errArguments
}

// quantifier returns decisive as soon as one element is that.
func quantifier(decisive bool) function.Function {
	return dynamicFunc(func(args []cty.Value) (cty.Value, error) {
		result := cty.BoolVal(!decisive)
		for _, item := range args[0].AsValueSlice() {
			if truth, known := Truth(item); !known {
				result = cty.DynamicVal
			} else if truth == decisive {
				return cty.BoolVal(decisive), nil
			}
		}
		return result, nil
	})
}

func replace(args []cty.Value) (cty.Value, error) {
	text, textKnown := Text(args[0])
	old, oldKnown := Text(args[1])
	replacement, replacementKnown := Text(args[2])
	if !textKnown || !oldKnown || !replacementKnown {
		return cty.DynamicVal, nil
	}
	if len(old) < 2 || old[0] != '/' || old[len(old)-1] != '/' {
		if strings.Count(text, old)*len(replacement) > maxWeight {
			return cty.DynamicVal, nil
		}
		return cty.StringVal(strings.ReplaceAll(text, old, replacement)), nil
	}
	pattern := cty.StringVal(old[1 : len(old)-1])
	if (len(text)+1)*len(replacement) > maxWeight || !searchIsSmall(pattern, cty.StringVal(text), len(text)) {
		return cty.DynamicVal, nil
	}
	return stdlib.RegexReplace(cty.StringVal(text), pattern, cty.StringVal(replacement))
}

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

// decodeYAML returns unknown for what it cannot read, since the engine's parser is another.
func decodeYAML(text string) (cty.Value, error) {
	const maxSize, maxBrackets = 32 << 10, 500
	if len(text) <= maxSize && strings.Count(text, "[")+strings.Count(text, "{") <= maxBrackets && !costlyYAML.MatchString(text) {
		if converted, err := yaml.YAMLToJSON([]byte(text)); err == nil {
			return decodeJSON(string(converted))
		}
	}
	return cty.DynamicVal, nil
}
