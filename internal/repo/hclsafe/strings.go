package hclsafe

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Resolver is what a Search needs of a language: the meaning of its names and functions, and its budget.
type Resolver interface {
	// Value evaluates an expression.
	Value(expr hclsyntax.Expression) cty.Value
	// Follow returns the code behind the part of an expression that steps lead to, such as a
	// local's definition. It returns nil to leave the expression to the Search.
	Follow(expr hclsyntax.Expression, steps hcl.Traversal) []Origin
	// Repeat calls visit for each of a loop's Iterations.
	Repeat(loop Loop, visit func(Resolver))
	// Enter bounds recursion. If it is true, Leave must follow.
	Enter() bool
	Leave()
	// Spend pays for strings that were found or built, and reports whether the budget allowed it.
	Spend(count, bytes int) bool
}

// Origin is the part of an expression's value that Steps lead to. A step with an unknown key leads to every element.
type Origin struct {
	In    Resolver
	Expr  hclsyntax.Expression
	Steps hcl.Traversal
}

// Search works out which strings an expression may be or hold. Where the value is
// unknown it follows the code that makes it, and errs towards more.
type Search struct {
	// Unknown stands for each part of a string that cannot be worked out.
	Unknown string
	// MaxChoices bounds the forms of one template, MaxBytes their total length, and
	// MaxStrings the distinct strings of alternatives. What is beyond a bound is Unknown.
	MaxChoices, MaxBytes, MaxStrings int
	// PassesOn, if set, picks the functions whose arguments count among the strings of an unknown result.
	PassesOn func(function string) bool
}

// Strings returns the strings in expr's value. The items of a list keep their order and their repeats.
func (s Search) Strings(r Resolver, expr hclsyntax.Expression) []string { return s.find(r, expr, nil) }

// Choices returns Strings, sorted and with no repeats.
func (s Search) Choices(r Resolver, expr hclsyntax.Expression) []string {
	return distinct(s.Strings(r, expr))
}

// StringsIn returns the strings in a value.
func (s Search) StringsIn(value cty.Value) []string {
	found, _ := s.appendStrings(nil, value, nil)
	return found
}

func distinct(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}

func (s Search) find(r Resolver, expr hclsyntax.Expression, steps hcl.Traversal) []string {
	if !r.Enter() {
		return []string{s.Unknown}
	}
	defer r.Leave()
	if literal, ok := expr.(*hclsyntax.LiteralValueExpr); ok {
		found, _ := s.appendStrings(nil, literal.Val, steps)
		r.Spend(len(found), 0)
		return found
	}
	found, complete := s.appendStrings(nil, r.Value(expr), steps)
	r.Spend(len(found), 0)
	if complete {
		return found
	}
	if len(steps) > 0 && !slices.Contains(found, s.Unknown) {
		// What a computed value lacks may be there for the engine, whose YAML parser is another.
		found = append(found, s.Unknown)
	}
	if origins := r.Follow(expr, steps); origins != nil {
		return s.union(origins...)
	}
	switch e := expr.(type) {
	case *hclsyntax.ParenthesesExpr:
		return s.find(r, e.Expression, steps)
	case *hclsyntax.TemplateWrapExpr:
		return s.find(r, e.Wrapped, steps)
	case *hclsyntax.TemplateJoinExpr:
		return s.find(r, e.Tuple, steps)
	case *hclsyntax.TemplateExpr:
		return s.concatenate(r, e.Parts)
	case *hclsyntax.ConditionalExpr:
		switch truth, known := Truth(r.Value(e.Condition)); {
		case !known:
			return s.anyOf(r, steps, e.TrueResult, e.FalseResult)
		case truth:
			return s.find(r, e.TrueResult, steps)
		}
		return s.find(r, e.FalseResult, steps)
	case *hclsyntax.TupleConsExpr:
		return s.anyOf(r, afterFirst(steps), e.Exprs...)
	case *hclsyntax.ObjectConsExpr:
		return s.anyOf(r, afterFirst(steps), valuesNamed(r, e, FirstName(steps))...)
	case *hclsyntax.IndexExpr:
		return s.find(r, e.Collection, withIndex(r.Value(e.Key), steps))
	case *hclsyntax.RelativeTraversalExpr:
		return s.find(r, e.Source, slices.Concat(e.Traversal, steps))
	case *hclsyntax.ForExpr:
		if e.Group {
			steps = afterFirst(steps)
		}
		var items []Origin
		r.Repeat(LoopOf(e), func(inner Resolver) { items = append(items, Origin{inner, e.ValExpr, afterFirst(steps)}) })
		return s.union(items...)
	case *hclsyntax.FunctionCallExpr:
		return s.findInCall(r, e, steps, found)
	}
	return found
}

// appendStrings adds the strings in the part of value that steps lead to, and reports whether all of that part is there and known.
func (s Search) appendStrings(found []string, value cty.Value, steps hcl.Traversal) (_ []string, complete bool) {
	switch {
	case !value.IsKnown():
		return append(found, s.Unknown), false
	case value.IsNull():
		return found, true
	case !value.CanIterateElements():
		if text, ok := Text(value); ok {
			return append(found, text), true
		}
		return append(found, s.Unknown), false
	}
	if name := FirstName(steps); name != "" && !isHuge(cty.StringVal(name)) {
		element, diagnostics := steps[0].TraversalStep(value)
		if diagnostics.HasErrors() {
			return found, false
		}
		return s.appendStrings(found, element, steps[1:])
	}
	complete = true
	for _, element := range value.Elements() {
		var known bool
		found, known = s.appendStrings(found, element, afterFirst(steps))
		complete = complete && known
	}
	return found, complete
}

// findInCall returns found, the strings of the call's value, unless the arguments tell more.
func (s Search) findInCall(r Resolver, e *hclsyntax.FunctionCallExpr, steps hcl.Traversal, found []string) []string {
	if len(e.Args) == 0 {
		return found
	}
	name, first := FunctionName(e), e.Args[0]
	switch name {
	case "try", "coalesce", "merge", "tomap", "tostring", "abspath", "pathexpand", "trimspace", "chomp", "sensitive", "nonsensitive":
		if e.ExpandFinal {
			steps = nil
		}
		return s.anyOf(r, steps, e.Args...)
	case "concat", "flatten", "compact", "distinct", "sort", "toset", "tolist", "values", "one", "coalescelist", "setunion":
		return s.anyOf(r, nil, e.Args...)
	}
	switch {
	case e.ExpandFinal:
	case name == "element":
		found = s.find(r, first, withIndex(cty.DynamicVal, steps))
	case name == "lookup" && len(e.Args) > 1:
		found = append(s.find(r, first, withIndex(r.Value(e.Args[1]), steps)), s.anyOf(r, steps, e.Args[2:]...)...)
	case name == "join" && len(e.Args) == 2:
		if list, ok := e.Args[1].(*hclsyntax.TupleConsExpr); ok && len(list.Exprs) > 0 {
			var parts []hclsyntax.Expression
			for _, item := range list.Exprs {
				parts = append(parts, first, item)
			}
			found = s.concatenate(r, parts[1:])
		}
	case name == "format", name == "formatlist":
		if format, known := Text(r.Value(first)); known {
			found = s.concatenate(r, partsOfFormat(format, e.Args[1:]))
		}
	}
	if s.PassesOn != nil && len(steps) == 0 && s.PassesOn(name) {
		found = append(found, s.anyOf(r, nil, e.Args...)...)
	}
	return found
}

func (s Search) anyOf(r Resolver, steps hcl.Traversal, exprs ...hclsyntax.Expression) []string {
	origins := make([]Origin, len(exprs))
	for i, expr := range exprs {
		origins[i] = Origin{r, expr, steps}
	}
	return s.union(origins...)
}

func (s Search) union(origins ...Origin) (all []string) {
	for _, origin := range origins {
		all = append(all, s.find(origin.In, origin.Expr, origin.Steps)...)
	}
	if len(all) > s.MaxStrings {
		all = distinct(all)
	}
	if len(all) > s.MaxStrings {
		return []string{s.Unknown}
	}
	return all
}

// concatenate joins every choice for each part with every choice for the next.
func (s Search) concatenate(r Resolver, parts []hclsyntax.Expression) []string {
	all := []string{""}
	for _, part := range parts {
		inner := s
		inner.MaxChoices, inner.PassesOn = s.MaxChoices/len(all), nil
		ends := inner.Choices(r, part)
		if len(ends) == 0 {
			return nil
		}
		if len(ends) > inner.MaxChoices {
			ends = []string{s.Unknown}
		}
		count, bytes := len(all)*len(ends), len(ends)*totalLength(all)+len(all)*totalLength(ends)
		if bytes > s.MaxBytes || !r.Spend(count, bytes) {
			return []string{s.Unknown}
		}
		longer := make([]string, 0, count)
		for _, start := range all {
			for _, end := range ends {
				longer = append(longer, start+end)
			}
		}
		all = longer
	}
	return all
}

func totalLength(texts []string) (total int) {
	for _, text := range texts {
		total += len(text)
	}
	return total
}

var formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]`)

// partsOfFormat turns a call of format into the parts of a template.
func partsOfFormat(format string, args []hclsyntax.Expression) (parts []hclsyntax.Expression) {
	inOrder, start := true, 0
	for _, span := range formatVerb.FindAllStringIndex(format, -1) {
		verb, part := format[span[0]:span[1]], Literal(cty.DynamicVal)
		// A verb such as %[2]s also moves the argument of those after it.
		inOrder = inOrder && !strings.Contains(verb, "[")
		if verb == "%%" {
			part = Literal(cty.StringVal("%"))
		} else if len(args) > 0 {
			if inOrder && (verb == "%s" || verb == "%v" || verb == "%d") {
				part = args[0]
			}
			args = args[1:]
		}
		parts = append(parts, Literal(cty.StringVal(format[start:span[0]])), part)
		start = span[1]
	}
	return append(parts, Literal(cty.StringVal(format[start:])))
}

// valuesNamed returns the values in an object whose key may be name. The empty name is any.
func valuesNamed(r Resolver, object *hclsyntax.ObjectConsExpr, name string) (values []hclsyntax.Expression) {
	for _, item := range object.Items {
		if name != "" {
			if key, known := Text(r.Value(item.KeyExpr)); known && key != name {
				continue
			}
		}
		values = append(values, item.ValueExpr)
	}
	return values
}

// FunctionName drops the namespace that built-in functions may be given.
func FunctionName(e *hclsyntax.FunctionCallExpr) string { return strings.TrimPrefix(e.Name, "core::") }

// FirstName returns the name that the first of steps selects, or "".
func FirstName(steps hcl.Traversal) (name string) {
	if len(steps) == 0 {
		return ""
	}
	switch step := steps[0].(type) {
	case hcl.TraverseAttr:
		name = step.Name
	case hcl.TraverseIndex:
		name, _ = Text(step.Key)
	}
	return name
}

func afterFirst(steps hcl.Traversal) hcl.Traversal { return steps[min(1, len(steps)):] }

func withIndex(key cty.Value, rest hcl.Traversal) hcl.Traversal {
	return slices.Concat(hcl.Traversal{hcl.TraverseIndex{Key: key}}, rest)
}
