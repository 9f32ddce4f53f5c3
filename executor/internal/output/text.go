package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	tfjson "github.com/hashicorp/terraform-json"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// Value is one of a stack's outputs, as -json gives it.
type Value struct {
	Sensitive bool                    `json:"sensitive"`
	Value     ctyjson.SimpleJSONValue `json:"value"`
}

// AddDiagnostic lays a diagnostic out as the engines do, which is the form that
// its masking knows.
func (s *Stream) AddDiagnostic(d tfjson.Diagnostic) {
	var text strings.Builder
	heading := "Error"
	if d.Severity == tfjson.DiagnosticSeverityWarning {
		heading = "Warning"
	}
	fmt.Fprintf(&text, "\n%s: %s\n\n", heading, d.Summary)
	if d.Address != "" {
		fmt.Fprintf(&text, "  with %s,\n", d.Address)
	}
	if d.Range != nil {
		writeSource(&text, *d.Range, d.Snippet)
	}
	if d.Detail != "" {
		text.WriteString(strings.TrimRight(d.Detail, "\n") + "\n")
	}
	s.Add(text.String())
}

func writeSource(text *strings.Builder, at tfjson.Range, snippet *tfjson.DiagnosticSnippet) {
	fmt.Fprintf(text, "  on %s line %d", at.Filename, at.Start.Line)
	if snippet == nil {
		text.WriteString(":\n  (source code not available)\n\n")
		return
	}
	if snippet.Context != nil {
		text.WriteString(", in " + *snippet.Context)
	}
	text.WriteString(":\n")
	for i, line := range strings.Split(snippet.Code, "\n") {
		fmt.Fprintf(text, "%4d: %s\n", snippet.StartLine+i, line)
	}
	if len(snippet.Values) > 0 {
		text.WriteString("    ├────────────────\n")
	}
	for _, value := range snippet.Values {
		fmt.Fprintf(text, "    │ %s %s\n", value.Traversal, value.Statement)
	}
	text.WriteString("\n")
}

// AddOutputs lists a stack's outputs. Some engines give the sensitive ones in clear.
func (s *Stream) AddOutputs(outputs map[string]Value) {
	if len(outputs) == 0 {
		return
	}
	s.Add("\nOutputs:\n")
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		s.Add(name + " = " + spell(outputs[name]))
	}
}

func spell(output Value) string {
	if output.Sensitive {
		return "<sensitive>"
	}
	if output.Value.IsNull() {
		return "null"
	}
	return string(hclwrite.TokensForValue(output.Value.Value).Bytes())
}
