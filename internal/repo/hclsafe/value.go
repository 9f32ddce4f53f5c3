package hclsafe

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// A value weighs nodeWeight for each element, and one for each byte of text.
const (
	nodeWeight = 16
	maxWeight  = 512 << 10
	// maxUnified bounds the elements of what is converted or compared in pairs.
	maxUnified = 1_000
)

// size is how much of a value there is. It is counted only up to maxWeight,
// since values that share their parts can be far larger than their memory.
type size struct{ nodes, bytes int }

func (s size) weight() int { return s.nodes*nodeWeight + s.bytes }

func sizeOf(values ...cty.Value) (s size) {
	for _, value := range values {
		s.add(value)
	}
	return s
}

func (s *size) add(value cty.Value) {
	s.nodes++
	value, _ = value.Unmark()
	switch kind := value.Type(); {
	case !value.IsKnown() || value.IsNull():
	case kind == cty.String:
		s.bytes += len(value.AsString())
	case kind == cty.Number:
		if isHuge(value) {
			s.bytes += maxWeight
		}
	case value.CanIterateElements():
		for it := value.ElementIterator(); s.weight() <= maxWeight && it.Next(); {
			key, element := it.Element()
			if kind.IsObjectType() || kind.IsMapType() {
				s.bytes += len(key.AsString())
			}
			s.add(element)
		}
	}
}

// isHuge spots a number such as 1e99999999, which takes minutes to format,
// or a text that would be converted to one.
func isHuge(value cty.Value) bool {
	const maxDigits, maxExponent = 200, 256
	if !value.IsKnown() || value.IsNull() {
		return false
	}
	if value.Type() == cty.String {
		if len(value.AsString()) > maxDigits {
			return true
		}
		number, err := cty.ParseNumberVal(value.AsString())
		return err == nil && isHuge(number)
	}
	if value.Type() != cty.Number {
		return false
	}
	exponent := value.AsBigFloat().MantExp(nil)
	return exponent > maxExponent || exponent < -maxExponent
}

// Text formats a known string, number or bool.
func Text(value cty.Value) (string, bool) {
	switch {
	case !value.IsKnown() || value.IsNull():
		return "", false
	case value.Type() == cty.String:
		return value.AsString(), true
	case isHuge(value):
		return "", false
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil {
		return "", false
	}
	return text.AsString(), true
}

// Conform converts a variable's value to its declared type, and fills in the
// defaults of optional attributes. What does not fit is left as it is.
func (b *Budget) Conform(value cty.Value, declared hclsyntax.Expression) (conformed cty.Value) {
	defer b.recoverAsUnknown(&conformed, b.depth)
	// The library evaluates defaults itself, with no bounds.
	costly, typeNodes := false, 0
	_ = hclsyntax.VisitAll(declared, func(node hclsyntax.Node) hcl.Diagnostics {
		typeNodes++
		switch node := node.(type) {
		case *hclsyntax.LiteralValueExpr:
			costly = costly || sizeOf(node.Val).weight() > maxWeight
		case *hclsyntax.ForExpr, *hclsyntax.BinaryOpExpr, *hclsyntax.UnaryOpExpr, *hclsyntax.IndexExpr, *hclsyntax.RelativeTraversalExpr:
			costly = true
		}
		return nil
	})
	nodes := sizeOf(value).nodes
	if nodes > maxUnified {
		return value
	}
	if costly || typeNodes > maxUnified || !b.spend(nodes*(nodes/nodeWeight+typeNodes)) {
		return cty.DynamicVal
	}
	wanted, defaults, diagnostics := typeexpr.TypeConstraintWithDefaults(declared)
	if diagnostics.HasErrors() || !value.IsKnown() {
		return value
	}
	if defaults != nil && !value.IsNull() {
		value = defaults.Apply(value)
	}
	if converted, err := convert.Convert(value, wanted); err == nil {
		value = converted
	}
	return b.charge(value)
}
