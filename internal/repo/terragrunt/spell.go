package terragrunt

import (
	"regexp"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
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
