package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// variable is a value under vars: a scalar, a list or a map.
type variable struct {
	value *node
}

func (v *variable) decodeNode(n *node, key string) *Error {
	// YAML reads an unquoted {dir} as a map with one empty key.
	if len(n.pairs) == 1 && n.pairs[0].value.kind == nullNode && slices.Contains(placeholderNames, n.pairs[0].key) {
		return errorAt(n.line, `%s: put a value that starts with "{" in quotes`, key)
	}
	v.value = n
	return nil
}

// render formats the value as -var takes it: a scalar bare, the rest as HCL.
func (v variable) render(placeholders *strings.Replacer) string {
	switch v.value.kind {
	case textNode, numberNode:
		return placeholders.Replace(v.value.text)
	default:
		return expression(v.value, placeholders)
	}
}

// plainNumber is a number that Terraform would print as it is written. Others,
// such as 1.10 or an account id with a leading zero, travel as text, which
// Terraform converts where a number is wanted.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)

func expression(n *node, placeholders *strings.Replacer) string {
	var parts []string
	switch {
	case n.kind == nullNode:
		return "null"
	case n.kind == boolNode:
		return strings.ToLower(n.text)
	case n.kind == numberNode && plainNumber.MatchString(n.text):
		return n.text
	case n.kind == listNode:
		for _, item := range n.items {
			parts = append(parts, expression(item, placeholders))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case n.kind == mapNode:
		for _, p := range n.pairs {
			parts = append(parts, quote(p.key)+" = "+expression(p.value, placeholders))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return quote(placeholders.Replace(n.text))
}

func quote(text string) string {
	return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes())
}
