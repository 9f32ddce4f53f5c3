package terragrunt

import (
	"path"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// scope is where the expressions of one file are evaluated, on demand.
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
	bound map[string]cty.Value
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

// value is null for no expression, and unknown for what cannot be worked out.
func (s *scope) value(expr expression) cty.Value {
	if expr == nil {
		return cty.NullVal(cty.DynamicPseudoType)
	}
	if !s.enter() {
		return cty.DynamicVal
	}
	defer s.leave()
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
	name, rest := reference.RootName(), reference[1:]
	if value, ok := s.bound[name]; ok {
		return value, rest
	}
	switch {
	case s.doc.template != nil || !s.spend(1):
	case name == "local":
		return s.file.lookupLocal(rest)
	case name == "include":
		return s.file.lookupInclude(rest)
	case name == "feature":
		return s.file.features(), rest
	case name == "values":
		if doc, err := s.open(path.Join(s.dir, "terragrunt.values.hcl"), nativeConfig); err == nil {
			return s.constants(doc), rest
		}
	}
	return cty.DynamicVal, nil
}

func firstName(steps hcl.Traversal) (string, bool) {
	if len(steps) > 0 {
		switch step := steps[0].(type) {
		case hcl.TraverseRoot:
			return step.Name, true
		case hcl.TraverseAttr:
			return step.Name, true
		case hcl.TraverseIndex:
			return hclsafe.Text(step.Key)
		}
	}
	return "", false
}

func (s *scope) lookupLocal(steps hcl.Traversal) (cty.Value, hcl.Traversal) {
	name, ok := firstName(steps)
	if !ok {
		return s.fields(s.doc.locals), steps
	}
	expr := s.doc.locals[name]
	if expr == nil {
		return cty.EmptyObjectVal, steps
	}
	if other := s.configReadBy(expr); other != nil && s.enter() {
		defer s.leave()
		return other.lookupConfig(steps[1:])
	}
	return s.value(expr), steps[1:]
}

func (s *scope) lookupInclude(steps hcl.Traversal) (cty.Value, hcl.Traversal) {
	if parent := s.exposed[""]; parent != nil {
		return parent.lookupConfig(steps)
	}
	if label, ok := firstName(steps); ok && s.exposed[label] != nil {
		return s.exposed[label].lookupConfig(steps[1:])
	}
	return cty.DynamicVal, nil
}

func (s *scope) fields(attributes map[string]expression) cty.Value {
	return objectOf(attributes, s.value)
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

// template gives the scope of what templatefile is given.
func (s *scope) template(given string, variables cty.Value) (*scope, error) {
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
	inner.bound, _ = fieldsOf(variables)
	s.spend(len(inner.bound))
	return &inner, nil
}
