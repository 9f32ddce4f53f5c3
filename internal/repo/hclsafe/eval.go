package hclsafe

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

const (
	fullBudget   = 8 << 20
	maxEvalDepth = 500
)

// Scope returns meaning to an expression's names.
type Scope interface {
	// Lookup returns the value of a reference's first steps, and the steps that
	// remain. The value of a name that it does not know is unknown.
	Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal)
	Function(name string) (function.Function, bool)
}

// Budget is the work that some evaluations may do together. Once it is spent
// every value is unknown. The zero value is a full one. It is not safe for
// concurrent use, but a Scope may evaluate with the Budget that called it.
type Budget struct{ spent, depth int }

// Spent reports whether values have become unknown for their cost.
func (b *Budget) Spent() bool { return b.spent > fullBudget }

func (b *Budget) spend(work int) bool {
	b.spent += work
	return !b.Spent()
}

// charge pays for a value, and returns unknown for one that is too large.
func (b *Budget) charge(value cty.Value) cty.Value {
	if weight := sizeOf(value).weight(); !b.spend(weight) || weight > maxWeight {
		return cty.DynamicVal
	}
	return value
}

// Eval evaluates expr in ctx, which may be nil, with a Budget of its own.
func Eval(expr hcl.Expression, ctx *hcl.EvalContext) cty.Value {
	return new(Budget).Eval(expr, In(ctx))
}

// Eval returns expr's value. The value, or a part of it, is unknown where it is
// an error, is costly, or needs a name or function that scope lacks. try and can
// are built in. Where a condition or a collection is unknown, all that might be
// evaluated is, so a function that notes its arguments misses no call.
func (b *Budget) Eval(expr hcl.Expression, scope Scope) (value cty.Value) {
	defer b.recoverAsUnknown(&value, b.depth)
	value, _ = b.eval(Native(expr), scope)
	return value
}

// recoverAsUnknown is deferred. cty panics on values that it does not expect, and the
// result is then unknown.
func (b *Budget) recoverAsUnknown(result *cty.Value, depth int) {
	if recover() != nil {
		*result, b.depth = cty.DynamicVal, depth
	}
}

// In returns the Scope of a context and its parents.
func In(ctx *hcl.EvalContext) Scope { return contextScope{ctx} }

type contextScope struct{ ctx *hcl.EvalContext }

func (s contextScope) Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal) {
	for ctx := s.ctx; ctx != nil; ctx = ctx.Parent() {
		if value, ok := ctx.Variables[reference.RootName()]; ok {
			return value, reference[1:]
		}
	}
	return cty.DynamicVal, nil
}

func (s contextScope) Function(name string) (function.Function, bool) {
	for ctx := s.ctx; ctx != nil; ctx = ctx.Parent() {
		if f, ok := ctx.Functions[name]; ok {
			return f, true
		}
	}
	return function.Function{}, false
}

// eval also reports false if the engine would fail too, which try and can ask.
// The value is then unknown.
func (b *Budget) eval(expr hclsyntax.Expression, scope Scope) (cty.Value, bool) {
	if b.depth >= maxEvalDepth || !b.spend(nodeWeight) {
		return cty.DynamicVal, true
	}
	b.depth++
	value, valid := b.evalNode(expr, scope)
	b.depth--
	return value, valid
}

func (b *Budget) evalNode(expr hclsyntax.Expression, scope Scope) (cty.Value, bool) {
	switch e := expr.(type) {
	case *hclsyntax.LiteralValueExpr:
		return b.charge(e.Val), true
	case *hclsyntax.ParenthesesExpr:
		return b.eval(e.Expression, scope)
	case *hclsyntax.TemplateWrapExpr:
		return b.eval(e.Wrapped, scope)
	case *hclsyntax.ObjectConsKeyExpr:
		if name := hcl.ExprAsKeyword(e.Wrapped); name != "" && !e.ForceNonLiteral {
			return cty.StringVal(name), true
		}
		return b.eval(e.Wrapped, scope)
	case *hclsyntax.ScopeTraversalExpr:
		return b.traverse(scope.Lookup(e.Traversal))
	case *hclsyntax.AnonSymbolExpr:
		return b.traverse(scope.Lookup(hcl.Traversal{hcl.TraverseRoot{Name: splatItem}}))
	case *hclsyntax.RelativeTraversalExpr:
		source, valid := b.eval(e.Source, scope)
		if !valid {
			return source, false
		}
		return b.traverse(source, e.Traversal)
	case *hclsyntax.IndexExpr:
		operands, valid := b.evalAll(scope, e.Collection, e.Key)
		if !valid {
			return cty.DynamicVal, false
		}
		return b.traverse(operands[0], hcl.Traversal{hcl.TraverseIndex{Key: operands[1]}})
	case *hclsyntax.TupleConsExpr:
		items, valid := b.evalAll(scope, e.Exprs...)
		return b.charge(cty.TupleVal(items)), valid
	case *hclsyntax.ObjectConsExpr:
		return b.object(e, scope)
	case *hclsyntax.TemplateExpr:
		parts, valid := b.evalAll(scope, e.Parts...)
		return b.concatenate(parts, valid)
	case *hclsyntax.TemplateJoinExpr:
		parts, valid := b.eval(e.Tuple, scope)
		if !parts.IsKnown() {
			return parts, valid
		}
		return b.concatenate(parts.AsValueSlice(), valid)
	case *hclsyntax.ConditionalExpr:
		return b.conditional(e, scope)
	case *hclsyntax.UnaryOpExpr:
		return b.operate(e.Op, scope, e.Val)
	case *hclsyntax.BinaryOpExpr:
		return b.operate(e.Op, scope, e.LHS, e.RHS)
	case *hclsyntax.FunctionCallExpr:
		return b.call(e, scope)
	case *hclsyntax.ForExpr:
		return b.loop(e, scope)
	case *hclsyntax.SplatExpr:
		return b.splat(e, scope)
	}
	return cty.DynamicVal, true
}

func (b *Budget) evalAll(scope Scope, exprs ...hclsyntax.Expression) ([]cty.Value, bool) {
	values, allValid := make([]cty.Value, len(exprs)), true
	for i, expr := range exprs {
		value, valid := b.eval(expr, scope)
		values[i], allValid = value, allValid && valid
	}
	return values, allValid
}

func (b *Budget) traverse(value cty.Value, steps hcl.Traversal) (cty.Value, bool) {
	for _, step := range steps {
		if index, ok := step.(hcl.TraverseIndex); ok {
			byName := index.Key.Type() == cty.String && (value.Type().IsObjectType() || value.Type().IsMapType())
			if !byName && isHuge(index.Key) {
				return cty.DynamicVal, true
			}
		}
		var diagnostics hcl.Diagnostics
		if value, diagnostics = step.TraversalStep(value); diagnostics.HasErrors() {
			return cty.DynamicVal, false
		}
	}
	return b.charge(value), true
}

func (b *Budget) object(e *hclsyntax.ObjectConsExpr, scope Scope) (cty.Value, bool) {
	fields, allValid, keysKnown := make(map[string]cty.Value, len(e.Items)), true, true
	for _, item := range e.Items {
		pair, valid := b.evalAll(scope, item.KeyExpr, item.ValueExpr)
		name, known := Text(pair[0])
		fields[name], allValid, keysKnown = pair[1], allValid && valid, keysKnown && known
	}
	if !keysKnown {
		return cty.DynamicVal, allValid
	}
	return b.charge(cty.ObjectVal(fields)), allValid
}

func (b *Budget) concatenate(parts []cty.Value, valid bool) (cty.Value, bool) {
	var text strings.Builder
	for _, part := range parts {
		piece, known := Text(part)
		if !known || text.Len() > maxWeight {
			return cty.DynamicVal, valid && (known || !part.IsKnown())
		}
		text.WriteString(piece)
	}
	return b.charge(cty.StringVal(text.String())), valid
}

// Truth returns the value of a known condition.
func Truth(condition cty.Value) (truth, known bool) {
	condition, err := convert.Convert(condition, cty.Bool)
	if err != nil || !condition.IsKnown() || condition.IsNull() {
		return false, false
	}
	return condition.True(), true
}

func (b *Budget) conditional(e *hclsyntax.ConditionalExpr, scope Scope) (cty.Value, bool) {
	condition, valid := b.eval(e.Condition, scope)
	switch truth, known := Truth(condition); {
	case !known:
		b.evalAll(scope, e.TrueResult, e.FalseResult)
		return cty.DynamicVal, valid
	case truth:
		return b.eval(e.TrueResult, scope)
	}
	return b.eval(e.FalseResult, scope)
}

func (b *Budget) operate(op *hclsyntax.Operation, scope Scope, exprs ...hclsyntax.Expression) (cty.Value, bool) {
	operands, valid := b.evalAll(scope, exprs...)
	if op == hclsyntax.OpLogicalAnd || op == hclsyntax.OpLogicalOr {
		for _, operand := range operands {
			if truth, known := Truth(operand); known && truth == (op == hclsyntax.OpLogicalOr) {
				return cty.BoolVal(truth), true
			}
		}
	}
	if !valid {
		return cty.DynamicVal, false
	}
	return b.apply(op.Impl, operands)
}

// callCost is a call's own work, in the units of a value's weight.
const callCost = 128

func (b *Budget) call(e *hclsyntax.FunctionCallExpr, scope Scope) (cty.Value, bool) {
	switch {
	case e.Name == "try" && !e.ExpandFinal:
		return b.try(e.Args, scope)
	case e.Name == "can" && len(e.Args) == 1:
		if value, valid := b.eval(e.Args[0], scope); !valid || value.IsWhollyKnown() {
			return cty.BoolVal(valid), true
		}
		return cty.DynamicVal, true
	}
	args, valid := b.evalAll(scope, e.Args...)
	f, known := scope.Function(e.Name)
	if !valid || !known {
		return cty.DynamicVal, valid
	}
	if last := len(args) - 1; e.ExpandFinal {
		if !args[last].IsKnown() || args[last].IsNull() || !args[last].CanIterateElements() {
			return cty.DynamicVal, true
		}
		args = append(args[:last:last], args[last].AsValueSlice()...)
	}
	if _, isPairwise := pairwise[e.Name]; isPairwise {
		if nodes := sizeOf(args...).nodes; nodes > maxUnified || !b.spend(nodes*nodes) {
			return cty.DynamicVal, true
		}
	}
	return b.apply(f, args)
}

func (b *Budget) try(choices []hclsyntax.Expression, scope Scope) (cty.Value, bool) {
	for i, choice := range choices {
		switch value, valid := b.eval(choice, scope); {
		case valid && value.IsWhollyKnown():
			return value, true
		case valid:
			b.evalAll(scope, choices[i+1:]...)
			return cty.DynamicVal, true
		}
	}
	return cty.DynamicVal, false
}

// apply converts args to the types of f's parameters, and calls it.
func (b *Budget) apply(f function.Function, args []cty.Value) (cty.Value, bool) {
	if !b.spend(callCost) {
		return cty.DynamicVal, true
	}
	params := f.Params()
	for i, arg := range args {
		param := f.VarParam()
		if i < len(params) {
			param = &params[i]
		}
		if param == nil {
			return cty.DynamicVal, false
		}
		if param.Type == cty.Number && isHuge(arg) || param.Type.IsCollectionType() && sizeOf(arg).nodes > maxUnified {
			return cty.DynamicVal, true
		}
		var err error
		if args[i], err = convert.Convert(arg, param.Type); err != nil {
			return cty.DynamicVal, false
		}
	}
	result, err := f.Call(args)
	if err != nil {
		// With unknown arguments the failure may be ours alone.
		return cty.DynamicVal, slices.ContainsFunc(args, func(arg cty.Value) bool { return !arg.IsWhollyKnown() })
	}
	return b.charge(result), true
}

// splatItem is a name that no expression can contain.
const splatItem = "*"

// binding is a Scope with one more name.
type binding struct {
	Scope
	name  string
	value cty.Value
}

func (s binding) Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal) {
	if reference.RootName() == s.name {
		return s.value, reference[1:]
	}
	return s.Scope.Lookup(reference)
}

func (b *Budget) loop(e *hclsyntax.ForExpr, scope Scope) (cty.Value, bool) {
	collection, valid := b.eval(e.CollExpr, scope)
	if !valid || collection.IsKnown() && (collection.IsNull() || !collection.CanIterateElements()) {
		return cty.DynamicVal, false
	}
	var items []cty.Value
	groups := map[string][]cty.Value{}
	known := collection.IsKnown()
	visit := func(key, element cty.Value) {
		inner := binding{binding{scope, e.KeyVar, key}, e.ValVar, element}
		certain := collection.IsKnown()
		if e.CondExpr != nil {
			condition, _ := b.eval(e.CondExpr, inner)
			truth, decided := Truth(condition)
			if decided && !truth {
				return
			}
			certain, known = certain && decided, known && decided
		}
		item, itemValid := b.eval(e.ValExpr, inner)
		items, valid = append(items, item), valid && (itemValid || !certain)
		if e.KeyExpr != nil {
			key, _ := b.eval(e.KeyExpr, inner)
			name, named := Text(key)
			groups[name], known = append(groups[name], item), known && named
		}
	}
	if !known {
		visit(cty.DynamicVal, cty.DynamicVal)
		return cty.DynamicVal, true
	}
	for it := collection.ElementIterator(); !b.Spent() && it.Next(); {
		visit(it.Element())
	}
	if !known {
		return cty.DynamicVal, valid
	}
	if e.KeyExpr == nil {
		return b.charge(cty.TupleVal(items)), valid
	}
	fields := make(map[string]cty.Value, len(groups))
	for name, group := range groups {
		if fields[name] = group[0]; e.Group {
			fields[name] = cty.TupleVal(group)
		} else if len(group) > 1 {
			return cty.DynamicVal, false
		}
	}
	return b.charge(cty.ObjectVal(fields)), valid
}

func (b *Budget) splat(e *hclsyntax.SplatExpr, scope Scope) (cty.Value, bool) {
	source, valid := b.eval(e.Source, scope)
	items := []cty.Value{source}
	switch kind := source.Type(); {
	case !source.IsKnown():
		return cty.DynamicVal, valid
	case source.IsNull():
		items = nil
	case kind.IsTupleType() || kind.IsListType() || kind.IsSetType():
		items = source.AsValueSlice()
	}
	for i, item := range items {
		value, itemValid := b.eval(e.Each, binding{scope, splatItem, item})
		items[i], valid = value, valid && itemValid
	}
	return b.charge(cty.TupleVal(items)), valid
}
