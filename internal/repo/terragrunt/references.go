package terragrunt

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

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
