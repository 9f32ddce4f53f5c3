package metrics

import (
	"go/ast"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/golden"
)

// This reads the source, since a scrape lacks the series that have had no value yet.
func TestMetricsArePinned(t *testing.T) {
	var lines []string
	golden.Inspect(t, ".", func(node ast.Node) bool {
		if call, ok := node.(*ast.CallExpr); ok && len(call.Args) >= 2 && strings.HasPrefix(golden.Text(call.Args[0]), "sluice_") {
			line := golden.Text(call.Args[0])
			for _, label := range call.Args[2:] {
				line = strings.TrimSpace(line + " " + golden.Text(label))
			}
			lines = append(lines, line)
		}
		return true
	})
	golden.Pin(t, "metrics", lines)
}
