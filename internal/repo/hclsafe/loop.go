package hclsafe

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// splatItem is a name that no expression can spell.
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
		return b.admit(cty.TupleVal(items)), valid
	}
	fields := make(map[string]cty.Value, len(groups))
	for name, group := range groups {
		if fields[name] = group[0]; e.Group {
			fields[name] = cty.TupleVal(group)
		} else if len(group) > 1 {
			return cty.DynamicVal, false
		}
	}
	return b.admit(cty.ObjectVal(fields)), valid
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
	return b.admit(cty.TupleVal(items)), valid
}
