package terragrunt

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// eachText visits every string in an expression's value, as far as it can be
// spelled. Where the value is not known, it looks at what goes into it.
func (s *scope) eachText(expr expression, visit func(string)) {
	if expr == nil || !s.enter() {
		return
	}
	defer s.leave()
	value := s.value(expr)
	s.eachString(value, visit)
	if value.IsWhollyKnown() {
		return
	}
	var parts []expression
	switch expr := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		parts = expr.Exprs
	case *hclsyntax.ObjectConsExpr:
		for _, item := range expr.Items {
			parts = append(parts, item.ValueExpr)
		}
	case *hclsyntax.ParenthesesExpr:
		parts = []expression{expr.Expression}
	case *hclsyntax.ConditionalExpr:
		parts = []expression{expr.TrueResult, expr.FalseResult}
	case *hclsyntax.ForExpr:
		s.eachTurn([]*hclsyntax.ForExpr{expr}, func(inner *scope) { inner.eachText(expr.ValExpr, visit) })
		return
	case *hclsyntax.FunctionCallExpr:
		if isTraced(expr.Name) {
			return
		}
		if expr.Name != "format" && expr.Name != "join" {
			parts = expr.Args
		}
	case *hclsyntax.ScopeTraversalExpr:
		if owner, definition := s.definition(expr.Traversal); definition != nil {
			owner.eachText(definition, visit)
			return
		}
	}
	for _, part := range parts {
		s.eachText(part, visit)
	}
	if parts == nil && !value.IsKnown() {
		for _, text := range s.spell(expr, maxSpellings) {
			visit(text)
		}
	}
}

func (s *scope) eachString(value cty.Value, visit func(string)) {
	switch {
	case !value.IsKnown() || value.IsNull() || !s.spend(1):
	case value.Type() == cty.String:
		if s.spend(len(value.AsString()) / bytesPerStep) {
			visit(value.AsString())
		}
	case value.CanIterateElements():
		for _, element := range value.Elements() {
			s.eachString(element, visit)
		}
	}
}

// eachTurn visits the body of nested loops with their variables set, which are
// unknown where the collection is.
func (s *scope) eachTurn(loops []*hclsyntax.ForExpr, visit func(*scope)) {
	if len(loops) == 0 {
		visit(s)
		return
	}
	loop := loops[0]
	turn := func(key, value cty.Value) {
		inner := *s
		inner.bound = map[string]cty.Value{}
		maps.Copy(inner.bound, s.bound)
		inner.bound[loop.KeyVar], inner.bound[loop.ValVar] = key, value
		inner.eachTurn(loops[1:], visit)
	}
	collection := s.value(loop.CollExpr)
	if !collection.IsKnown() || collection.IsNull() || !collection.CanIterateElements() {
		turn(cty.DynamicVal, cty.DynamicVal)
		return
	}
	for key, value := range collection.Elements() {
		if !s.spend(1 + len(s.bound)) {
			return
		}
		turn(key, value)
	}
}

// eachItem visits the strings of a list. Unlike eachText it visits nothing but
// items, and a hole for those that it cannot find.
func (s *scope) eachItem(expr expression, visit func(string)) {
	if expr == nil || !s.enter() {
		return
	}
	defer s.leave()
	value := s.value(expr)
	if value.IsWhollyKnown() {
		s.eachString(value, visit)
		return
	}
	var parts []expression
	switch expr := expr.(type) {
	case *hclsyntax.TupleConsExpr:
		parts = expr.Exprs
	case *hclsyntax.ParenthesesExpr:
		parts = []expression{expr.Expression}
	case *hclsyntax.ConditionalExpr:
		parts = []expression{expr.TrueResult, expr.FalseResult}
	case *hclsyntax.ForExpr:
		s.eachTurn([]*hclsyntax.ForExpr{expr}, func(inner *scope) { inner.eachItem(expr.ValExpr, visit) })
		return
	case *hclsyntax.FunctionCallExpr:
		if slices.Contains([]string{"compact", "concat", "distinct", "flatten", "sort", "tolist", "toset"}, expr.Name) {
			parts = expr.Args
		}
	case *hclsyntax.ScopeTraversalExpr:
		if owner, definition := s.definition(expr.Traversal); definition != nil {
			owner.eachItem(definition, visit)
			return
		}
	}
	for _, part := range parts {
		s.eachItem(part, visit)
	}
	if parts == nil {
		s.eachString(value, visit)
		for _, text := range s.spell(expr, maxSpellings) {
			visit(text)
		}
	}
}
