package terragrunt

import (
	"math"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// maxChoices is how many forms of one path are told apart.
const maxChoices = 16

// newSearch has no bounds on size but those at which the unit's steps are spent.
func newSearch(limit int) hclsafe.Search {
	return hclsafe.Search{Unknown: unknownText, MaxChoices: limit, MaxBytes: math.MaxInt, MaxStrings: math.MaxInt}
}

// choices returns the strings that an expression may be: at least one, and at most limit.
func (s *scope) choices(expr expression, limit int) []string {
	if expr != nil {
		if texts := newSearch(limit).Choices(s, expr); len(texts) > 0 && len(texts) <= limit {
			return texts
		}
	}
	return []string{unknownText}
}

// text returns what all the choices for an expression have in common.
func (s *scope) text(expr expression) string { return s.choices(expr, 1)[0] }

// eachItem visits the strings of a list, in order.
func (s *scope) eachItem(expr expression, visit func(string)) {
	s.eachFound(newSearch(maxChoices), expr, visit)
}

// eachText visits the strings in a value and, where that is not known, those that go into it.
// The arguments of a function that reads have been claimed already, and those of format and join are only pieces.
func (s *scope) eachText(expr expression, visit func(string)) {
	search := newSearch(maxChoices)
	search.PassesOn = func(function string) bool { return !isTraced(function) && function != "format" && function != "join" }
	s.eachFound(search, expr, visit)
}

func (s *scope) eachFound(search hclsafe.Search, expr expression, visit func(string)) {
	if expr == nil {
		return
	}
	for _, text := range search.Strings(s, expr) {
		if s.Spend(0, len(text)) {
			visit(text)
		}
	}
}

// repeat calls visit for each iteration of nested loops.
func (s *scope) repeat(loops []hclsafe.Loop, visit func(*scope)) {
	if len(loops) == 0 {
		visit(s)
		return
	}
	for _, bound := range loops[0].Iterations(s, s.bound, s.Value(loops[0].Over)) {
		if !s.spend(2) {
			return
		}
		inner := *s
		inner.bound = bound
		inner.repeat(loops[1:], visit)
	}
}

// Repeat is repeat for a hclsafe.Search.
func (s *scope) Repeat(loop hclsafe.Loop, visit func(hclsafe.Resolver)) {
	s.repeat([]hclsafe.Loop{loop}, func(inner *scope) { visit(inner) })
}

// Follow leads to the definition of a local, also one of another config, and through Terragrunt's own functions.
func (s *scope) Follow(expr expression, steps hcl.Traversal) []hclsafe.Origin {
	switch e := expr.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		return s.followReference(slices.Concat(e.Traversal, steps))
	case *hclsyntax.FunctionCallExpr:
		return s.followCall(e, steps)
	case *hclsyntax.TemplateJoinExpr:
		// Generated code is parsed, so one iteration must not pass for the whole text.
		return []hclsafe.Origin{{In: s, Expr: e.Tuple}, {In: s, Expr: hclsafe.Literal(cty.DynamicVal)}}
	}
	return nil
}

func (s *scope) followReference(reference hcl.Traversal) []hclsafe.Origin {
	if origins, isBound := s.bound.Follow(reference); isBound {
		return origins
	}
	switch reference.RootName() {
	case "local":
		return s.file.followLocal(reference[1:])
	case "include":
		if parent, steps := s.exposedBy(reference[1:]); parent != nil {
			return parent.followConfig(steps)
		}
	}
	return nil
}

func (s *scope) followLocal(steps hcl.Traversal) []hclsafe.Origin {
	expr := s.doc.locals[hclsafe.FirstName(steps)]
	if expr == nil {
		return nil
	}
	if other := s.configReadBy(expr); other != nil {
		return other.followConfig(steps[1:])
	}
	return []hclsafe.Origin{{In: s, Expr: expr, Steps: steps[1:]}}
}

func (s *scope) followConfig(steps hcl.Traversal) []hclsafe.Origin {
	if hclsafe.FirstName(steps) != "locals" {
		return nil
	}
	return s.followLocal(steps[1:])
}

func (s *scope) followCall(e *hclsyntax.FunctionCallExpr, steps hcl.Traversal) []hclsafe.Origin {
	switch {
	case e.Name == "get_working_dir":
		return []hclsafe.Origin{{In: s, Expr: hclsafe.Literal(cty.StringVal("."))}}
	case len(e.Args) == 0 || e.ExpandFinal:
	case e.Name == "mark_as_read":
		return []hclsafe.Origin{{In: s, Expr: e.Args[0]}}
	case e.Name == "templatefile" && len(e.Args) == 2:
		if name, known := hclsafe.Text(s.Value(e.Args[0])); known {
			if inner, err := s.template(name, s.Value(e.Args[1]), e.Args[1]); err == nil {
				return []hclsafe.Origin{{In: inner, Expr: inner.doc.template}}
			}
		}
	default:
		if other := s.configReadBy(e); other != nil {
			return other.followConfig(steps)
		}
	}
	return nil
}
