package golden

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Inspect visits the source of the package in dir, without its tests.
func Inspect(t *testing.T, dir string, visit func(ast.Node) bool) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go")) // The pattern is valid.
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, visit)
	}
}

// Text returns the value of a string literal, and "" for any other node.
func Text(node ast.Node) string {
	literal, ok := node.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // The parser has checked it.
	return text
}
