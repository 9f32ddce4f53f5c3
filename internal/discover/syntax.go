package discover

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// fault is why a file cannot be read. It holds none of the file's text, which
// may be secret.
type fault struct {
	line   int
	reason string
}

func (f *fault) in(path string) string {
	if f.line == 0 {
		return path + ": " + f.reason
	}
	return fmt.Sprintf("%s:%d: %s", path, f.line, f.reason)
}

func faultOf(diagnostics hcl.Diagnostics) *fault {
	for _, d := range diagnostics {
		if d.Severity == hcl.DiagError {
			f := &fault{reason: d.Summary}
			if d.Subject != nil {
				f.line = d.Subject.Start.Line
			}
			return f
		}
	}
	return nil
}

// parseBody gives as much of a file as can be parsed, and the first fault.
func parseBody(source []byte, isJSON bool) (hcl.Body, *fault) {
	if isJSON {
		// encoding/json limits nesting, and HCL's own parser does not.
		if err, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(source, new(json.RawMessage))); ok {
			return hcl.EmptyBody(), &fault{line: 1 + bytes.Count(source[:max(err.Offset-1, 0)], []byte("\n")), reason: "Invalid JSON"}
		}
		file, diagnostics := hcljson.Parse(source, "")
		return file.Body, faultOf(diagnostics)
	}
	if f := checkNesting(source); f != nil {
		return hcl.EmptyBody(), f
	}
	file, diagnostics := hclsyntax.ParseConfig(source, "", hcl.InitialPos)
	return file.Body, faultOf(diagnostics)
}

// checkNesting keeps the recursive parser from overflowing the stack, which
// would end the whole process.
func checkNesting(source []byte) *fault {
	const maxDepth, maxOperators = 1_000, 50_000
	if len(source) < 16<<10 {
		return nil
	}
	tokens, _ := hclsyntax.LexConfig(source, "", hcl.InitialPos)
	closerOf := map[hclsyntax.TokenType]hclsyntax.TokenType{
		hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
		hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
		hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
		hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
		hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
	}
	var awaited []hclsyntax.TokenType
	operators := 0
	for _, token := range tokens {
		if closer, opens := closerOf[token.Type]; opens {
			awaited = append(awaited, closer)
		} else if last := len(awaited) - 1; last >= 0 && awaited[last] == token.Type {
			awaited = awaited[:last]
		}
		switch token.Type {
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar, hclsyntax.TokenTemplateControl:
			operators++
		default:
		}
		if len(awaited) > maxDepth || operators > maxOperators {
			return &fault{line: token.Range.Start.Line, reason: "expressions are nested too deeply"}
		}
	}
	return nil
}

// constant evaluates an expression that refers to nothing. It gives
// cty.DynamicVal for any other, and for one that could take long.
func constant(expr hcl.Expression) cty.Value {
	costly := expr.Range().End.Byte-expr.Range().Start.Byte > 64<<10
	if native, ok := expr.(hclsyntax.Expression); ok && !costly {
		_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics {
			switch node := node.(type) {
			case *hclsyntax.LiteralValueExpr:
				costly = costly || isHuge(node.Val)
			case *hclsyntax.ForExpr, *hclsyntax.BinaryOpExpr:
				costly = true
			}
			return nil
		})
	}
	if costly {
		return cty.DynamicVal
	}
	value, diagnostics := expr.Value(nil)
	if diagnostics.HasErrors() {
		return cty.DynamicVal
	}
	return value
}

// isHuge spots a number such as 1e99999999, which takes minutes to spell out.
func isHuge(value cty.Value) bool {
	if value.Type() != cty.Number || !value.IsKnown() || value.IsNull() {
		return false
	}
	exponent := value.AsBigFloat().MantExp(nil)
	return exponent > 256 || exponent < -256
}

// textOf spells a known string, number or bool.
func textOf(value cty.Value) (string, bool) {
	if !value.IsKnown() || value.IsNull() || isHuge(value) {
		return "", false
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil {
		return "", false
	}
	return text.AsString(), true
}
