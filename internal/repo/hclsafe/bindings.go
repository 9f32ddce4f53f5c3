package hclsafe

import (
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Bindings are the names that loops and templates add to a scope, innermost first. Nil has none.
type Bindings struct {
	outer *Bindings
	name  string
	value cty.Value
	// origin holds whatever value holds. Its Expr is nil if nothing is known to.
	origin Origin
	// isTemplate makes value an object of all the names that there are.
	isTemplate bool
}

// TemplateBindings returns the names that a template sees: the fields of variables, and no others.
func TemplateBindings(variables cty.Value, origin Origin) *Bindings {
	return &Bindings{value: variables, origin: origin, isTemplate: true}
}

// find returns the binding of a reference's first name, or nil, and the steps into its value.
func (b *Bindings) find(reference hcl.Traversal) (*Bindings, hcl.Traversal) {
	root := reference.RootName()
	for ; b != nil; b = b.outer {
		if b.isTemplate {
			return b, slices.Concat(hcl.Traversal{hcl.TraverseAttr{Name: root}}, reference[1:])
		}
		if b.name == root {
			return b, reference[1:]
		}
	}
	return nil, nil
}

// Lookup is Scope's, for a reference that is bound.
func (b *Bindings) Lookup(reference hcl.Traversal) (value cty.Value, steps hcl.Traversal, isBound bool) {
	found, steps := b.find(reference)
	if found == nil {
		return cty.NilVal, nil, false
	}
	return found.value, steps, true
}

// Follow is Resolver's, for a reference that is bound.
func (b *Bindings) Follow(reference hcl.Traversal) (origins []Origin, isBound bool) {
	found, steps := b.find(reference)
	if found == nil || found.origin.Expr == nil {
		return nil, found != nil
	}
	origin := found.origin
	origin.Steps = slices.Concat(origin.Steps, steps)
	return []Origin{origin}, true
}

// LoopKind says which names a Loop binds.
type LoopKind int

// The kinds of loop.
const (
	// CountLoop binds Name to an object with an index.
	CountLoop LoopKind = iota
	// EachLoop binds Name to an object with a key and a value.
	EachLoop
	// ForLoop binds Key and Name.
	ForLoop
)

// Loop is a count, a for_each or a for expression.
type Loop struct {
	Kind      LoopKind
	Key, Name string
	Over      hclsyntax.Expression
}

// LoopOf returns the loop of a for expression.
func LoopOf(e *hclsyntax.ForExpr) Loop {
	return Loop{Kind: ForLoop, Key: e.KeyVar, Name: e.ValVar, Over: e.CollExpr}
}

// Iterations returns the names in each iteration, where over is the value of Over in r and outer
// are r's own. A loop over what is unknown, or too long, has one iteration with unknown names.
func (l Loop) Iterations(r Resolver, outer *Bindings, over cty.Value) (all []*Bindings) {
	const maxIterations = 1_000
	switch {
	case !over.IsKnown():
	case over.IsNull():
		return nil
	case l.Kind == CountLoop:
		text, _ := Text(over)
		if count, err := strconv.ParseInt(text, 10, 64); err == nil && count <= maxIterations {
			for i := range count {
				all = append(all, l.bind(r, outer, cty.NumberIntVal(i), cty.NilVal))
			}
			return all
		}
	case over.CanIterateElements() && over.LengthInt() <= maxIterations:
		for key, value := range over.Elements() {
			all = append(all, l.bind(r, outer, key, value))
		}
		return all
	}
	return []*Bindings{l.bind(r, outer, cty.DynamicVal, cty.DynamicVal)}
}

func (l Loop) bind(r Resolver, outer *Bindings, key, value cty.Value) *Bindings {
	inner := &Bindings{outer: outer, name: l.Name}
	switch l.Kind {
	case CountLoop:
		inner.value = cty.ObjectVal(map[string]cty.Value{"index": key})
	case EachLoop:
		inner.value = cty.ObjectVal(map[string]cty.Value{"key": key, "value": value})
		inner.origin = Origin{In: r, Expr: &hclsyntax.ObjectConsExpr{Items: []hclsyntax.ObjectConsItem{
			{KeyExpr: Literal(cty.StringVal("key")), ValueExpr: Literal(key)},
			{KeyExpr: Literal(cty.StringVal("value")), ValueExpr: &hclsyntax.IndexExpr{Collection: l.Over, Key: Literal(cty.DynamicVal)}},
		}}}
	case ForLoop:
		inner.value = value
		inner.origin = Origin{In: r, Expr: l.Over, Steps: withIndex(cty.DynamicVal, nil)}
		return &Bindings{outer: inner, name: l.Key, value: key}
	}
	return inner
}
