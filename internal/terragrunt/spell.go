package terragrunt

import (
	"maps"
	"regexp"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/hclsafe"
)

// maxSpellings is how many forms of one path are told apart.
const maxSpellings = 16

// spell gives the strings that an expression may come to, at most limit and at
// least one, with a hole for each part that is not known.
func (s *scope) spell(expr expression, limit int) []string {
	unknown := []string{hole}
	if text, ok := hclsafe.Text(s.value(expr)); ok {
		return []string{text}
	}
	if !s.enter() {
		return unknown
	}
	defer s.leave()
	switch expr := expr.(type) {
	case *hclsyntax.TemplateExpr:
		return s.concatenate(expr.Parts, limit)
	case *hclsyntax.TemplateWrapExpr:
		return s.spell(expr.Wrapped, limit)
	case *hclsyntax.ParenthesesExpr:
		return s.spell(expr.Expression, limit)
	case *hclsyntax.ConditionalExpr:
		if holds, known := truthOf(s.value(expr.Condition)); known && holds {
			return s.spell(expr.TrueResult, limit)
		} else if known {
			return s.spell(expr.FalseResult, limit)
		}
		return s.spellEither(limit, expr.TrueResult, expr.FalseResult)
	case *hclsyntax.FunctionCallExpr:
		return s.spellCall(expr, limit)
	case *hclsyntax.ScopeTraversalExpr:
		if owner, definition := s.definition(expr.Traversal); definition != nil {
			return owner.spell(definition, limit)
		}
	}
	return unknown
}

func (s *scope) spellEither(limit int, choices ...expression) []string {
	var texts []string
	for _, choice := range choices {
		if !s.value(choice).IsNull() {
			texts = append(texts, s.spell(choice, limit)...)
		}
	}
	if len(texts) == 0 || len(texts) > limit {
		return []string{hole}
	}
	return texts
}

func (s *scope) concatenate(parts []expression, limit int) []string {
	texts := []string{""}
	for _, part := range parts {
		var longer []string
		for _, end := range s.spell(part, limit/len(texts)) {
			for _, start := range texts {
				if !s.spend(1 + (len(start)+len(end))/bytesPerStep) {
					return []string{hole}
				}
				longer = append(longer, start+end)
			}
		}
		texts = longer
	}
	return texts
}

var formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)

func (s *scope) spellCall(expr *hclsyntax.FunctionCallExpr, limit int) []string {
	if expr.Name == "get_working_dir" {
		return []string{"."}
	}
	if len(expr.Args) == 0 || expr.ExpandFinal {
		return []string{hole}
	}
	first := expr.Args[0]
	switch expr.Name {
	case "abspath", "pathexpand", "mark_as_read", "tostring", "trimspace", "chomp":
		return s.spell(first, limit)
	case "try", "coalesce":
		return s.spellEither(limit, expr.Args...)
	case "format":
		if format, ok := hclsafe.Text(s.value(first)); ok {
			return s.concatenate(formatParts(format, expr.Args[1:]), limit)
		}
	case "join":
		if list, ok := expr.Args[len(expr.Args)-1].(*hclsyntax.TupleConsExpr); ok && len(list.Exprs) > 0 {
			var parts []expression
			for _, item := range list.Exprs {
				parts = append(parts, first, item)
			}
			return s.concatenate(parts[1:], limit)
		}
	case "templatefile":
		if name, ok := hclsafe.Text(s.value(first)); ok && len(expr.Args) == 2 {
			if inner, err := s.template(name, s.value(expr.Args[1])); err == nil {
				return inner.spell(inner.doc.template, limit)
			}
		}
	}
	return []string{hole}
}

// formatParts turns a call of format into the parts of a template.
func formatParts(format string, args []expression) []expression {
	var parts []expression
	verbs := formatVerb.FindAllString(format, -1)
	for i, text := range formatVerb.Split(format, -1) {
		parts = append(parts, literal(cty.StringVal(text), 0))
		switch {
		case i >= len(verbs):
		case i < len(args) && (verbs[i] == "%s" || verbs[i] == "%v"):
			parts = append(parts, args[i])
		default:
			parts = append(parts, literal(cty.DynamicVal, 0))
		}
	}
	return parts
}

func literal(value cty.Value, line int) expression {
	return &hclsyntax.LiteralValueExpr{Val: value, SrcRange: hcl.Range{Start: hcl.Pos{Line: line}}}
}

// definition finds the expression behind a reference to a local, also one of an
// exposed include or of a config that was read.
func (s *scope) definition(reference hcl.Traversal) (*scope, expression) {
	names := namesOf(reference)
	if len(names) != len(reference) || len(names) < 2 {
		return nil, nil
	}
	var owner *scope
	switch names[0] {
	case "local":
		owner, names = s.file, names[1:]
	case "include":
		if owner = s.exposed[""]; owner == nil {
			owner, names = s.exposed[names[1]], names[1:]
		}
		if owner == nil || len(names) < 3 || names[1] != "locals" {
			return nil, nil
		}
		names = names[2:]
	default:
		return nil, nil
	}
	expr := owner.doc.locals[names[0]]
	for names = names[1:]; len(names) > 0 && expr != nil; names = names[1:] {
		if other := owner.configReadBy(expr); other != nil && len(names) > 1 && names[0] == "locals" {
			names = names[1:]
			owner, expr = other, other.doc.locals[names[0]]
		} else {
			expr = owner.field(expr, names[0])
		}
	}
	return owner, expr
}

func (s *scope) configReadBy(expr expression) *scope {
	if read, ok := expr.(*hclsyntax.FunctionCallExpr); ok && read.Name == "read_terragrunt_config" && len(read.Args) > 0 {
		if name, ok := hclsafe.Text(s.value(read.Args[0])); ok {
			other, _ := s.readConfig(name)
			return other
		}
	}
	return nil
}

// field gives one field of an object that is written out, or nil.
func (s *scope) field(expr expression, name string) expression {
	if object, ok := expr.(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range slices.Backward(object.Items) {
			if key, _ := hclsafe.Text(s.value(item.KeyExpr)); key == name {
				return item.ValueExpr
			}
		}
	}
	return nil
}

// namesOf gives the names that a reference starts with.
func namesOf(reference hcl.Traversal) []string {
	var names []string
	for name, ok := firstName(reference); ok; name, ok = firstName(reference[len(names):]) {
		names = append(names, name)
	}
	return names
}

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
