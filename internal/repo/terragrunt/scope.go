package terragrunt

import (
	"path"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// scope is where the expressions of one file are evaluated, on demand. It is the hclsafe.Resolver for Terragrunt.
type scope struct {
	*evaluation
	name string
	doc  *document
	// dir is Terragrunt's directory: for an included file, that of the child.
	dir string
	// home is where Terraform's own file functions start from.
	home     string
	loading  bool
	includes []include
	// auto is the autoinclude beside the file, or nil.
	auto    *scope
	exposed map[string]*scope
	known   map[expression]cty.Value

	// bound are the variables of loops or of a template, and file is the scope without them.
	bound *hclsafe.Bindings
	file  *scope
}

func (e *evaluation) newScope(name string, doc *document, dir string) *scope {
	s := &scope{
		evaluation: e, name: name, doc: doc, dir: dir, home: path.Dir(name),
		exposed: map[string]*scope{}, known: map[expression]cty.Value{},
	}
	s.file = s
	return s
}

func (s *scope) fail(line int, reason string) { s.report(&s.unit.Faults, s.name, line, reason) }
func (s *scope) warn(line int, reason string) { s.report(&s.unit.Warnings, s.name, line, reason) }

// Value is null for no expression, and unknown for what cannot be worked out.
func (s *scope) Value(expr expression) cty.Value {
	if expr == nil {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	if !s.Enter() {
		return cty.DynamicVal
	}
	defer s.Leave()
	remember := s.bound == nil
	if value, ok := s.known[expr]; ok && remember {
		return value
	}
	if remember {
		// This is what a local sees if it refers to itself.
		s.known[expr] = cty.DynamicVal
	}
	value := s.budget.Eval(expr, s)
	if remember {
		s.known[expr] = value
	}
	return value
}

// Lookup evaluates only what a reference needs, so that locals can come in any
// order, and those that lead to no file cost nothing.
func (s *scope) Lookup(reference hcl.Traversal) (cty.Value, hcl.Traversal) {
	if value, steps, isBound := s.bound.Lookup(reference); isBound {
		return value, steps
	}
	name, rest := reference.RootName(), reference[1:]
	switch {
	case !s.spend(1):
	case name == "local":
		return s.file.lookupLocal(rest)
	case name == "include":
		if parent, steps := s.exposedBy(rest); parent != nil {
			return parent.lookupConfig(steps)
		}
	case name == "feature":
		return s.file.features(), rest
	case name == "values":
		if doc, err := s.open(path.Join(s.dir, "terragrunt.values.hcl"), nativeConfig); err == nil {
			return s.constants(doc), rest
		}
	}
	return cty.DynamicVal, nil
}

func (s *scope) lookupLocal(steps hcl.Traversal) (cty.Value, hcl.Traversal) {
	name := hclsafe.FirstName(steps)
	if name == "" {
		return s.fields(s.doc.locals), steps
	}
	expr := s.doc.locals[name]
	if expr == nil {
		return cty.EmptyObjectVal, steps
	}
	if other := s.configReadBy(expr); other != nil && s.Enter() {
		defer s.Leave()
		return other.lookupConfig(steps[1:])
	}
	return s.Value(expr), steps[1:]
}

func (s *scope) fields(attributes map[string]expression) cty.Value {
	return objectOf(attributes, s.Value)
}

// constants evaluates a file of values, which can refer to nothing.
func (s *scope) constants(doc *document) cty.Value { return objectOf(doc.root.attributes, s.constant) }

func (s *scope) constant(expr expression) cty.Value { return s.budget.Eval(expr, hclsafe.In(nil)) }

func objectOf(attributes map[string]expression, evaluate func(expression) cty.Value) cty.Value {
	fields := make(map[string]cty.Value, len(attributes))
	for _, name := range sortedKeys(attributes) {
		fields[name] = evaluate(attributes[name])
	}
	return cty.ObjectVal(fields)
}

// template gives the scope of what templatefile is given. origin is the expression of variables, or nil.
func (s *scope) template(given string, variables cty.Value, origin expression) (*scope, error) {
	name, ok := locate(s.home, given)
	if !ok {
		return nil, errEscapes
	}
	doc, err := s.open(name, templateText)
	if err != nil {
		return nil, err
	}
	inner := *s
	inner.name, inner.doc = name, doc
	inner.bound = hclsafe.TemplateBindings(variables, hclsafe.Origin{In: s, Expr: origin})
	return &inner, nil
}

// exposedBy returns the exposed include that the steps after "include" lead to, or nil, and the steps into it.
func (s *scope) exposedBy(steps hcl.Traversal) (*scope, hcl.Traversal) {
	if parent := s.exposed[""]; parent != nil || len(steps) == 0 {
		return parent, steps
	}
	return s.exposed[hclsafe.FirstName(steps)], steps[1:]
}

func (s *scope) configReadBy(expr expression) *scope {
	if read, ok := asCall(expr, "read_terragrunt_config"); ok && len(read.Args) > 0 {
		if name, ok := hclsafe.Text(s.Value(read.Args[0])); ok {
			other, _ := s.readConfig(name)
			return other
		}
	}
	return nil
}

// field returns one field of an object that is written out, or nil.
func (s *scope) field(expr expression, name string) expression {
	if object, ok := expr.(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range slices.Backward(object.Items) {
			if key, _ := hclsafe.Text(s.Value(item.KeyExpr)); key == name {
				return item.ValueExpr
			}
		}
	}
	return nil
}
