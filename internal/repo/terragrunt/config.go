package terragrunt

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

type expression = hclsyntax.Expression

// document is a parsed file. It does not depend on its path, and never changes.
type document struct {
	// fault does not rule out the rest: a broken file is read as far as it goes.
	fault *hclsafe.Fault
	// root holds a config's attributes and blocks, or a var file's values.
	root   *block
	locals map[string]expression
	// template is set instead of root for what templatefile reads.
	template expression
	calls    []call
	// unknownLines have attributes or blocks that are not known, if this is a config.
	unknownLines []int
	// value is set instead for plain text and decoded data.
	value cty.Value
	size  int
}

type block struct {
	kind, label string
	line        int
	attributes  map[string]expression
	blocks      []*block
}

func blockOf(body *hclsyntax.Body, depth int) *block {
	b := &block{line: body.SrcRange.Start.Line, attributes: map[string]expression{}}
	for name, attribute := range body.Attributes {
		b.attributes[name] = attribute.Expr
	}
	// Nothing deeper has a meaning to Terragrunt.
	const maxDepth = 3
	if depth == maxDepth {
		return b
	}
	for _, native := range body.Blocks {
		inner := blockOf(native.Body, depth+1)
		inner.kind = native.Type
		if len(native.Labels) > 0 {
			inner.label = native.Labels[0]
		}
		b.blocks = append(b.blocks, inner)
	}
	return b
}

func (b *block) all(kinds ...string) []*block {
	var found []*block
	for _, inner := range b.blocks {
		if slices.Contains(kinds, inner.kind) {
			found = append(found, inner)
		}
	}
	return found
}

// expressions lists those of the block and the blocks in it, in a fixed order.
func (b *block) expressions() []expression {
	var found []expression
	for _, name := range sortedKeys(b.attributes) {
		found = append(found, b.attributes[name])
	}
	for _, inner := range b.blocks {
		found = append(found, inner.expressions()...)
	}
	return found
}

func configOf(root *block, f *hclsafe.Fault) *document {
	d := &document{fault: f, root: root, locals: map[string]expression{}, unknownLines: root.unknownLines()}
	for _, locals := range root.all("locals") {
		maps.Copy(d.locals, locals.attributes)
	}
	d.calls = callsIn(root.expressions()...)
	return d
}

// call is a use of a function that reads a file, runs a program or is not known.
type call struct {
	*hclsyntax.FunctionCallExpr
	// loops are the for expressions whose variables it can see, outermost first.
	loops []hclsafe.Loop
	// guarded means that it may fail, or not be reached, without failing the unit.
	guarded bool
}

func callsIn(expressions ...expression) []call {
	var finder callFinder
	for _, expr := range expressions {
		_ = hclsyntax.Walk(expr, &finder)
	}
	return finder.calls
}

type callFinder struct {
	calls          []call
	entered, loops []hclsafe.Loop
	guards         int
}

func (f *callFinder) Enter(node hclsyntax.Node) hcl.Diagnostics {
	switch node := node.(type) {
	case *hclsyntax.ForExpr:
		f.entered = append(f.entered, hclsafe.LoopOf(node))
	case hclsyntax.ChildScope:
		// The walk wraps the parts of a loop that see its variables.
		f.loops = append(slices.Clip(f.loops), f.entered[len(f.entered)-1])
	case *hclsyntax.FunctionCallExpr:
		if isTraced(node.Name) || !isKnownFunction(node.Name) {
			f.calls = append(f.calls, call{node, f.loops, f.guards > 0})
		}
	}
	if isGuard(node) {
		f.guards++
	}
	return nil
}

func (f *callFinder) Exit(node hclsyntax.Node) hcl.Diagnostics {
	switch node.(type) {
	case *hclsyntax.ForExpr:
		f.entered = f.entered[:len(f.entered)-1]
	case hclsyntax.ChildScope:
		f.loops = f.loops[:len(f.loops)-1]
	}
	if isGuard(node) {
		f.guards--
	}
	return nil
}

func isGuard(node hclsyntax.Node) bool {
	switch node := node.(type) {
	case *hclsyntax.ConditionalExpr, *hclsyntax.ForExpr:
		return true
	case *hclsyntax.FunctionCallExpr:
		return node.Name == "try" || node.Name == "can"
	}
	return false
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func lineOf(expr expression) int { return expr.Range().Start.Line }
