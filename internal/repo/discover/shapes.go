package discover

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// A shape is a string with a wildcard in place of each part that is unknown. A
// wildcard stands for any text, slashes included. No path has one.
const wildcard = "\x00"

const (
	maxShapes     = 256
	maxShapeDepth = 40
)

// fits reports whether text has a shape.
func fits(shape, text string) bool {
	first, rest, isPartial := strings.Cut(shape, wildcard)
	text, ok := strings.CutPrefix(text, first)
	if !ok || !isPartial {
		return ok && text == ""
	}
	for {
		part, later, more := strings.Cut(rest, wildcard)
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		rest = later
	}
}

// textsIn gives the shapes of all that a value holds.
func textsIn(value cty.Value) (texts []string) {
	switch text, isText := hclsafe.Text(value); {
	case isText:
		return []string{text}
	case !value.IsKnown():
		return []string{wildcard}
	case !value.IsNull() && value.CanIterateElements():
		for _, element := range value.Elements() {
			texts = append(texts, textsIn(element)...)
		}
	}
	return texts
}

// shapes gives what the strings in expr's value could be.
func (s *scope) shapes(expr expression) []string { return s.shapesAt(expr, nil, 0) }

// shapesAt is shapes for the part of the value that steps lead to. Where the
// value is unknown it follows the code that makes it, and errs towards more.
func (s *scope) shapesAt(expr expression, steps hcl.Traversal, depth int) []string {
	if depth++; depth > maxShapeDepth || s.budget.Spent() {
		return []string{wildcard}
	}
	part := expr
	if len(steps) > 0 {
		part = &hclsyntax.RelativeTraversalExpr{Source: expr, Traversal: steps}
	}
	if value := s.eval(part); value.IsWhollyKnown() {
		return textsIn(value)
	}
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return textsIn(e.Val)
	case *hclsyntax.ParenthesesExpr, *hclsyntax.TemplateWrapExpr, *hclsyntax.TemplateJoinExpr:
		return s.union(operands(e), steps, depth)
	case *hclsyntax.TemplateExpr:
		return s.product(e.Parts, "", depth)
	case *hclsyntax.ConditionalExpr:
		branches := []expression{e.TrueResult, e.FalseResult}
		if truth, known := hclsafe.Truth(s.eval(e.Condition)); known && truth {
			branches = branches[:1]
		} else if known {
			branches = branches[1:]
		}
		return s.union(branches, steps, depth)
	case *hclsyntax.TupleConsExpr:
		return s.union(e.Exprs, afterFirst(steps), depth)
	case *hclsyntax.ObjectConsExpr:
		var values []expression
		for _, item := range itemsOf(e) {
			if wanted := firstName(steps); wanted == "" || item.name == "" || item.name == wanted {
				values = append(values, item.expr)
			}
		}
		return s.union(values, afterFirst(steps), depth)
	case *hclsyntax.IndexExpr:
		return s.shapesAt(e.Collection, slices.Concat(hcl.Traversal{hcl.TraverseIndex{Key: s.eval(e.Key)}}, steps), depth)
	case *hclsyntax.RelativeTraversalExpr:
		return s.shapesAt(e.Source, slices.Concat(e.Traversal, steps), depth)
	case *hclsyntax.ForExpr:
		var all []string
		s.repeat([]loop{{kind: forLoop, key: e.KeyVar, name: e.ValVar, over: e.CollExpr}}, func(inner *scope) {
			all = append(all, inner.shapesAt(e.ValExpr, afterFirst(steps), depth)...)
		})
		return distinct(all)
	case *hclsyntax.FunctionCallExpr:
		return s.shapesOfCall(e, steps, depth)
	case *hclsyntax.ScopeTraversalExpr:
		return s.shapesOfName(e, steps, depth)
	}
	return []string{wildcard}
}

func afterFirst(steps hcl.Traversal) hcl.Traversal { return steps[min(1, len(steps)):] }

func distinct(shapes []string) []string {
	const limit = 16 * maxShapes
	slices.Sort(shapes)
	if shapes = slices.Compact(shapes); len(shapes) > limit {
		return []string{wildcard}
	}
	return shapes
}

func (s *scope) union(exprs []expression, steps hcl.Traversal, depth int) (all []string) {
	for _, expr := range exprs {
		all = append(all, s.shapesAt(expr, steps, depth)...)
	}
	return distinct(all)
}

// product joins every shape of each part with every shape of the next.
func (s *scope) product(parts []expression, separator string, depth int) []string {
	// Only a script is longer than this, and its paths are few.
	const maxTotal = 64 << 10
	all := []string{""}
	for i, part := range parts {
		choices := s.shapesAt(part, nil, depth)
		if len(choices) > 1 && len(all)*len(choices) > maxShapes {
			choices = []string{wildcard}
		}
		var longer []string
		total := 0
		for _, start := range all {
			if i > 0 {
				start += separator
			}
			for _, choice := range choices {
				if total += len(start) + len(choice); total > maxTotal {
					return []string{wildcard}
				}
				longer = append(longer, start+choice)
			}
		}
		all, s.steps = longer, s.steps+total/maxPathLength
		if s.exhausted() {
			return []string{wildcard}
		}
	}
	return all
}

func (s *scope) shapesOfName(e *hclsyntax.ScopeTraversalExpr, outerSteps hcl.Traversal, depth int) []string {
	root, steps := e.Traversal.RootName(), slices.Concat(e.Traversal[1:], outerSteps)
	name := firstName(steps)
	switch binder := s.binderOf(root); {
	case binder != nil && binder.isTemplate:
		return binder.outer.shapesAt(binder.origin, slices.Concat(hcl.Traversal{hcl.TraverseAttr{Name: root}}, steps), depth)
	case binder != nil && binder.origin != nil:
		return binder.outer.shapesAt(binder.origin, steps, depth)
	case binder != nil, name == "":
	case root == "local" && s.module.locals[name] != nil:
		return (&scope{instance: s.instance}).shapesAt(s.module.locals[name](), steps[1:], depth)
	case root == "var" && !s.coarse:
		value := s.named(valueKey{root, name})
		if arg := lastDefinition(s.args, name); arg != nil && !value.IsWhollyKnown() {
			return s.caller.shapesAt(arg(), steps[1:], depth)
		}
		return s.shapesOfValue(value, steps[1:])
	}
	return []string{wildcard}
}

// shapesOfValue takes a step with an unknown key to every element.
func (s *scope) shapesOfValue(value cty.Value, steps hcl.Traversal) (all []string) {
	if len(steps) == 0 || !value.IsKnown() || value.IsNull() || !value.CanIterateElements() {
		return textsIn(value)
	}
	for key, element := range value.Elements() {
		if name, _ := hclsafe.Text(key); firstName(steps) == "" || firstName(steps) == name {
			s.steps++
			all = append(all, s.shapesOfValue(element, steps[1:])...)
		}
	}
	return distinct(all)
}

var formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z%]`)

func (s *scope) shapesOfCall(e *hclsyntax.FunctionCallExpr, steps hcl.Traversal, depth int) []string {
	if len(e.Args) == 0 {
		return []string{wildcard}
	}
	switch functionName(e) {
	case "try", "coalesce", "merge", "tomap", "tostring", "abspath", "pathexpand", "trimspace", "sensitive", "nonsensitive":
		if !e.ExpandFinal {
			return s.union(e.Args, steps, depth)
		}
		return s.union(e.Args, nil, depth)
	case "concat", "flatten", "compact", "distinct", "sort", "toset", "tolist", "values", "one", "coalescelist", "setunion":
		return s.union(e.Args, nil, depth)
	case "element":
		return s.shapesAt(anyElementOf(e.Args[0]), steps, depth)
	case "lookup":
		if len(e.Args) > 1 {
			return s.union(append([]expression{&hclsyntax.IndexExpr{Collection: e.Args[0], Key: e.Args[1]}}, e.Args[2:]...), steps, depth)
		}
	case "join":
		separator, known := hclsafe.Text(s.eval(e.Args[0]))
		if list, isList := e.Args[len(e.Args)-1].(*hclsyntax.TupleConsExpr); known && isList && len(e.Args) == 2 {
			return s.product(list.Exprs, separator, depth)
		}
	case "format", "formatlist":
		if format, known := hclsafe.Text(s.eval(e.Args[0])); known && !e.ExpandFinal {
			return s.product(partsOfFormat(format, e.Args[1:]), "", depth)
		}
	}
	return []string{wildcard}
}

func partsOfFormat(format string, args []expression) (parts []expression) {
	inOrder, start := !strings.Contains(format, "["), 0
	for _, span := range formatVerb.FindAllStringIndex(format, -1) {
		verb, part := format[span[0]:span[1]], literal(cty.DynamicVal)
		if verb == "%%" {
			part = literal(cty.StringVal("%"))
		} else if len(args) > 0 {
			if inOrder && (verb == "%s" || verb == "%v" || verb == "%d") {
				part = args[0]
			}
			args = args[1:]
		}
		parts, start = append(parts, literal(cty.StringVal(format[start:span[0]])), part), span[1]
	}
	return append(parts, literal(cty.StringVal(format[start:])))
}
