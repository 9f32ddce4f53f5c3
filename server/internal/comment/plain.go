package comment

import (
	"fmt"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var markdownParser = goldmark.DefaultParser()

// Plain gives the words without their marks. A link's address follows its label.
func (m Markdown) Plain() string { return m.plain("") }

// Quoted is Plain, but keeps code between backticks.
func (m Markdown) Quoted() string { return m.plain("`") }

func (m Markdown) plain(codeMark string) string {
	source := []byte(m)
	var out strings.Builder
	var write func(node ast.Node)
	write = func(node ast.Node) {
		if node.Kind() == ast.KindCodeSpan {
			out.WriteString(codeMark)
			defer out.WriteString(codeMark)
		}
		for child := node.FirstChild(); child != nil; child = child.NextSibling() {
			write(child)
		}
		switch node := node.(type) {
		case *ast.Text:
			if node.IsRaw() {
				out.Write(node.Value(source))
			} else {
				out.Write(util.UnescapePunctuations(node.Value(source)))
			}
			if node.SoftLineBreak() || node.HardLineBreak() {
				out.WriteByte('\n')
			}
		case *ast.Link:
			fmt.Fprintf(&out, " (%s)", node.Destination)
		case *ast.AutoLink:
			out.Write(node.URL(source))
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			out.Write(node.Lines().Value(source))
		case *ast.Paragraph, *ast.TextBlock, *ast.Heading:
			out.WriteByte('\n')
		}
	}
	write(markdownParser.Parse(text.NewReader(source)))
	return strings.TrimRight(strings.ReplaceAll(out.String(), zeroWidthSpace, ""), "\n")
}
