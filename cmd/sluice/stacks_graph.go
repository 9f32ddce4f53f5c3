package main

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/repo/impact"
)

// graphSyntax spells a graph in one language. Nodes have numbers for ids, so a
// name appears only as a quoted label.
type graphSyntax struct {
	start, end string
	// node takes an id and a quoted label, and edge two ids.
	node, edge string
	quote      func(string) string
}

var graphSyntaxes = map[string]graphSyntax{
	"mermaid": {start: "flowchart LR\n", node: "  s%d[%s]\n", edge: "  s%d --> s%d\n", quote: quoteMermaid},
	"dot": {
		start: "digraph stacks {\n  rankdir=LR;\n  node [shape=box];\n", end: "}\n",
		node: "  s%d [label=%s];\n", edge: "  s%d -> s%d;\n", quote: quoteDOT,
	},
}

// draw gives the stacks and those directly upstream, with arrows in the order of applying.
func (g graphSyntax) draw(stacks []impact.Stack) string {
	var nodes, edges strings.Builder
	ids := map[string]int{}
	add := func(name, label string) {
		ids[name] = len(ids) + 1
		fmt.Fprintf(&nodes, g.node, ids[name], g.quote(label))
	}
	for _, s := range stacks {
		add(s.Name, stackLabel(s))
	}
	for _, s := range stacks {
		for _, upstream := range s.DependsOn {
			if ids[upstream] == 0 {
				add(upstream, oneLine(upstream))
			}
			fmt.Fprintf(&edges, g.edge, ids[upstream], ids[s.Name])
		}
	}
	return g.start + nodes.String() + edges.String() + g.end
}

// quoteMermaid writes as an entity whatever Mermaid might read as HTML or Markdown.
func quoteMermaid(label string) string {
	var quoted strings.Builder
	for _, r := range label {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" /:._-()", r) {
			quoted.WriteRune(r)
		} else {
			fmt.Fprintf(&quoted, "#%d;", r)
		}
	}
	return `"` + quoted.String() + `"`
}

func quoteDOT(label string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace(label) + `"`
}
