package discover

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

type expression = hclsyntax.Expression

// field is an attribute, or an item of an object.
type field struct {
	name string
	expr expression
	// start and end are the offsets of an attribute's value in native syntax.
	start, end int
}

// fieldsOf returns a body's attributes in the order of the file. In JSON they
// include its blocks.
func fieldsOf(body hcl.Body) []field {
	if native, ok := body.(*hclsyntax.Body); ok {
		fields := make([]field, 0, len(native.Attributes))
		for name, a := range native.Attributes {
			fields = append(fields, field{name, a.Expr, a.EqualsRange.End.Byte, a.SrcRange.End.Byte})
		}
		slices.SortFunc(fields, func(a, b field) int { return cmp.Compare(a.start, b.start) })
		return fields
	}
	var fields []field
	attributes, _ := body.JustAttributes()
	for _, name := range slices.Sorted(maps.Keys(attributes)) {
		fields = append(fields, field{name: name, expr: hclsafe.Native(attributes[name].Expr)})
	}
	return fields
}

func blocksOf(body hcl.Body) hclsyntax.Blocks {
	if native, ok := body.(*hclsyntax.Body); ok {
		return native.Blocks
	}
	return nil
}

// itemsOf leaves the name empty where a key is computed.
func itemsOf(object *hclsyntax.ObjectConsExpr) []field {
	fields := make([]field, len(object.Items))
	for i, item := range object.Items {
		key := item.KeyExpr
		if wrapper, ok := key.(*hclsyntax.ObjectConsKeyExpr); ok && !wrapper.ForceNonLiteral {
			key = wrapper.Wrapped
		}
		name, _ := literalText(key)
		fields[i] = field{name: cmp.Or(name, hcl.ExprAsKeyword(key)), expr: item.ValueExpr}
	}
	return fields
}

// find returns the expression of the field with a name, or nil.
func find(fields []field, name string) expression {
	for _, f := range fields {
		if f.name == name {
			return f.expr
		}
	}
	return nil
}

// asObject returns a body as one object, in which its blocks are objects too.
func asObject(body hcl.Body) *hclsyntax.ObjectConsExpr {
	object := &hclsyntax.ObjectConsExpr{}
	add := func(name string, value expression) {
		object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: hclsafe.Literal(cty.StringVal(name)), ValueExpr: value})
	}
	for _, f := range fieldsOf(body) {
		add(f.name, f.expr)
	}
	for _, block := range blocksOf(body) {
		add(block.Type, asObject(block.Body))
	}
	return object
}

// literalText returns a string that has no interpolation.
func literalText(expr expression) (string, bool) {
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && len(template.Parts) == 1 {
		expr = template.Parts[0]
	}
	if value, ok := expr.(*hclsyntax.LiteralValueExpr); ok && value.Val.Type() == cty.String {
		return hclsafe.Text(value.Val)
	}
	return "", false
}

// deferred is an expression that is seldom needed.
type deferred func() expression

// postpone keeps a long attribute as text until it is needed, since a syntax
// tree takes many times the memory and facts are cached.
func postpone(f field, source []byte) deferred {
	const short = 120
	if expr := f.expr; f.end-f.start < short {
		return func() expression { return expr }
	}
	// A heredoc ends only with its line.
	text := append(bytes.Clone(source[f.start:f.end]), '\n')
	return sync.OnceValue(func() expression { return hclsafe.ParseExpression(text) })
}

// operands returns the expressions directly inside expr.
func operands(expr expression) []expression {
	switch e := expr.(type) {
	case *hclsyntax.TemplateExpr:
		return e.Parts
	case *hclsyntax.FunctionCallExpr:
		return e.Args
	case *hclsyntax.TupleConsExpr:
		return e.Exprs
	case *hclsyntax.ObjectConsExpr:
		all := make([]expression, 0, 2*len(e.Items))
		for _, item := range e.Items {
			all = append(all, item.KeyExpr, item.ValueExpr)
		}
		return all
	case *hclsyntax.ObjectConsKeyExpr:
		return []expression{e.Wrapped}
	case *hclsyntax.ParenthesesExpr:
		return []expression{e.Expression}
	case *hclsyntax.TemplateWrapExpr:
		return []expression{e.Wrapped}
	case *hclsyntax.TemplateJoinExpr:
		return []expression{e.Tuple}
	case *hclsyntax.RelativeTraversalExpr:
		return []expression{e.Source}
	case *hclsyntax.UnaryOpExpr:
		return []expression{e.Val}
	case *hclsyntax.BinaryOpExpr:
		return []expression{e.LHS, e.RHS}
	case *hclsyntax.IndexExpr:
		return []expression{e.Collection, e.Key}
	case *hclsyntax.SplatExpr:
		return []expression{e.Source, e.Each}
	case *hclsyntax.ConditionalExpr:
		return []expression{e.Condition, e.TrueResult, e.FalseResult}
	case *hclsyntax.ForExpr:
		return slices.DeleteFunc([]expression{e.CollExpr, e.KeyExpr, e.ValExpr, e.CondExpr}, func(e expression) bool { return e == nil })
	}
	return nil
}

// holds reports whether expr, or an expression anywhere in it, is wanted. It
// says yes of one that is too large to search again and again.
func holds(expr expression, wanted func(expression) bool) bool {
	left := 2_000
	var search func(expression) bool
	search = func(expr expression) bool {
		left--
		return left < 0 || wanted(expr) || slices.ContainsFunc(operands(expr), search)
	}
	return expr != nil && search(expr)
}

// refersTo reports whether a reference in expr starts with one of names.
func refersTo(expr expression, names ...string) bool {
	return holds(expr, func(inner expression) bool {
		reference, ok := inner.(*hclsyntax.ScopeTraversalExpr)
		return ok && slices.Contains(names, reference.Traversal.RootName())
	})
}
