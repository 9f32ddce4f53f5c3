package hclsafe

import (
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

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
	return b.admit(result), true
}
