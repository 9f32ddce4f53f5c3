package terragrunt

import (
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/sluice/sluice/internal/repo/hclsafe"
)

// format is a way to read a blob.
type format int

const (
	nativeConfig format = iota
	jsonConfig
	templateText
	plainText
	jsonData
	yamlData
)

const (
	maxConfigSize = 2 << 20
	maxTextSize   = 256 << 10
)

func parse(source []byte, as format) *document {
	isConfig := as == nativeConfig || as == jsonConfig
	var doc *document
	switch {
	case isConfig && len(source) > maxConfigSize:
		return configOf(&block{}, &hclsafe.Fault{Reason: "the file is larger than 2 MiB"})
	case isConfig:
		body, fault := hclsafe.Parse(source, as == jsonConfig)
		if native, ok := body.(*hclsyntax.Body); ok {
			doc = configOf(blockOf(native, 0), fault)
		} else {
			doc = configOf(jsonRoot(body), fault)
		}
	case len(source) > maxTextSize || !utf8.Valid(source):
		return &document{value: cty.DynamicVal, template: hclsafe.Literal(cty.DynamicVal)}
	case as == templateText:
		template := hclsafe.ParseTemplate(source, 1)
		doc = &document{template: template, calls: callsIn(template)}
	default:
		doc = &document{value: cty.StringVal(string(source))}
	}
	doc.size = len(source)
	return doc
}

// jsonBlocks says, by the block around them, which keys of a JSON config are
// blocks, and whether they have a label. Generated Terraform code is read with it too.
var jsonBlocks = map[string]map[string]bool{
	"": {
		"locals": false, "terraform": false, "dependencies": false, "exclude": false, "remote_state": false,
		"include": true, "dependency": true, "generate": true, "feature": true,
	},
	"terraform": {
		"extra_arguments": true, "before_hook": true, "after_hook": true, "error_hook": true,
		"backend": true, "cloud": false,
	},
}

func jsonRoot(body hcl.Body) *block {
	root := &block{attributes: map[string]expression{}}
	attributes, _ := body.JustAttributes()
	for _, name := range sortedKeys(attributes) {
		root.addJSON(name, hclsafe.Native(attributes[name].Expr))
	}
	return root
}

func (b *block) addJSON(name string, expr expression) {
	labelled, isBlock := jsonBlocks[b.kind][name]
	objects := jsonObjects(expr)
	if !isBlock || len(objects) == 0 {
		b.attributes[name] = expr
		return
	}
	for _, object := range objects {
		if !labelled || name == "include" && isBareInclude(object) {
			b.addJSONBlock(name, "", object)
			continue
		}
		for _, item := range object.Items {
			for _, inner := range jsonObjects(item.ValueExpr) {
				b.addJSONBlock(name, jsonKey(item), inner)
			}
		}
	}
}

func (b *block) addJSONBlock(kind, label string, object *hclsyntax.ObjectConsExpr) {
	inner := &block{kind: kind, label: label, line: lineOf(object), attributes: map[string]expression{}}
	for _, item := range object.Items {
		// This key holds a comment.
		if name := jsonKey(item); name != "//" {
			inner.addJSON(name, item.ValueExpr)
		}
	}
	b.blocks = append(b.blocks, inner)
}

func isBareInclude(object *hclsyntax.ObjectConsExpr) bool {
	for _, item := range object.Items {
		if jsonKey(item) == "path" && len(jsonObjects(item.ValueExpr)) == 0 {
			return true
		}
	}
	return false
}

// jsonObjects gives an object, or those of a list, which is how JSON repeats a block.
func jsonObjects(expr expression) []*hclsyntax.ObjectConsExpr {
	items := []expression{expr}
	if list, ok := expr.(*hclsyntax.TupleConsExpr); ok {
		items = list.Exprs
	}
	var objects []*hclsyntax.ObjectConsExpr
	for _, item := range items {
		if object, ok := item.(*hclsyntax.ObjectConsExpr); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func jsonKey(item hclsyntax.ObjectConsItem) string {
	if key, ok := item.KeyExpr.(*hclsyntax.LiteralValueExpr); ok {
		name, _ := hclsafe.Text(key.Val)
		return name
	}
	return ""
}
