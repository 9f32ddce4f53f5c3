package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type nodeKind int

const (
	nullNode nodeKind = iota
	textNode
	boolNode
	numberNode
	listNode
	mapNode
)

// node is a YAML value with its aliases and merge keys resolved. A scalar keeps
// the text it was written with, which is how 1.10 stays 1.10.
type node struct {
	kind  nodeKind
	line  int
	text  string
	items []*node
	pairs []pair
	// size counts the bytes that this one expands to.
	size int
}

type pair struct {
	key   string
	line  int
	value *node
}

func (n *node) isScalar() bool {
	return n.kind == textNode || n.kind == boolNode || n.kind == numberNode
}

func (n *node) find(key string) (pair, bool) {
	i := slices.IndexFunc(n.pairs, func(p pair) bool { return p.key == key })
	if i < 0 {
		return pair{}, false
	}
	return n.pairs[i], true
}

func parseYAML(text string) (*node, *Error) {
	tokens := lexer.Tokenize(text)
	if err := cmp.Or(checkNesting(tokens), checkKeyCount(tokens), checkEmptyCount(tokens)); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, syntaxError(err, text)
	}
	root := &node{}
	for _, document := range file.Docs {
		if _, isDirective := document.Body.(*ast.DirectiveNode); isDirective {
			continue
		}
		body, err := anchors{}.resolve(document.Body)
		switch {
		case err != nil:
			return nil, err
		case body.kind == nullNode:
		case root.kind != nullNode:
			return nil, errorAt(body.line, `a second YAML document starts here; remove the "---" above it`)
		default:
			root = body
		}
	}
	return root, nil
}

// needsQuotes finds a glob, placeholder or mention that YAML takes for its own syntax.
var needsQuotes = regexp.MustCompile(`(?:[:,-] +|\[ *)([*{@])(?:[*/.]|\w+\}|[\w/-]+ *(?:[],]|$)|$)`)

// keyInList finds an address such as job.a[0] in a [list].
var keyInList = regexp.MustCompile(`[\[,] *[\w.*-]+\[`)

// bareCommand finds shell text that YAML takes for its own syntax.
var bareCommand = regexp.MustCompile(`^[ -]*(?:run|command|multienv): +(?:\[|[^{].*: )`)

// syntaxError leaves out the parser's excerpt, since a file may hold secrets.
func syntaxError(err error, text string) *Error {
	var located yaml.Error
	if !errors.As(err, &located) || located.GetToken() == nil {
		return errorAt(0, "invalid YAML")
	}
	line := located.GetToken().Position.Line
	message := located.GetMessage()
	if lines := strings.Split(text, "\n"); line >= 1 && line <= len(lines) {
		switch source := lines[line-1]; {
		case strings.HasPrefix(strings.TrimLeft(source, " "), "\t"):
			message = "indent with spaces, not tabs"
		case strings.Contains(source, noBreakSpace):
			message = noBreakSpaceAdvice
		case strings.HasPrefix(source, "```"):
			message = "remove the Markdown code fence"
		case bareCommand.MatchString(source):
			message += `; write a command that holds ": " or starts with "[" on its own line, below a "|"`
		case keyInList.MatchString(source):
			message += `; put an item that holds "[" in quotes, as in ['job.a["x"]']`
		case needsQuotes.MatchString(source):
			message += fmt.Sprintf("; put a value that starts with %q in quotes", needsQuotes.FindStringSubmatch(source)[1])
		}
	}
	return errorAt(line, "invalid YAML: %s", message)
}

const (
	noBreakSpace       = "\u00a0"
	noBreakSpaceAdvice = "the line has a no-break space, as text from a web page does; replace it with a plain space"
)

// checkUnquoted catches text that is valid YAML, but not what its author sees.
func checkUnquoted(t *token.Token) string {
	switch {
	case t.Type != token.StringType:
		return ""
	case strings.IndexAny(t.Value, "“”„‘’") == 0:
		return `use straight quotes (" or '), not curly ones`
	case strings.HasPrefix(t.Value, noBreakSpace), strings.HasSuffix(t.Value, noBreakSpace), strings.Contains(t.Value, ":"+noBreakSpace):
		return noBreakSpaceAdvice
	case strings.Contains(strings.TrimSpace(t.Origin), "\t"):
		// The parser drops it.
		return "put a value that holds a tab in quotes"
	}
	return ""
}

type anchors map[string]*node

func (a anchors) resolve(source ast.Node) (*node, *Error) {
	if source == nil {
		return &node{size: valueSize}, nil
	}
	n := &node{line: source.GetToken().Position.Line, size: valueSize}
	switch source := source.(type) {
	case *ast.NullNode, *ast.CommentGroupNode:
	case *ast.StringNode:
		n.kind, n.text = textNode, source.Value
		if mistake := checkUnquoted(source.Token); mistake != "" {
			return nil, errorAt(n.line, "%s", mistake)
		}
	case *ast.LiteralNode:
		n.kind, n.text = textNode, source.Value.Value
	case *ast.BoolNode:
		n.kind, n.text = boolNode, source.Token.Value
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		n.kind, n.text = numberNode, source.GetToken().Value
	case *ast.TagNode:
		return a.resolveTag(source)
	case *ast.AnchorNode:
		value, err := a.resolve(source.Value)
		a[source.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if a[name] == nil {
			return nil, errorAt(n.line, `this alias has no anchor above it; put a value that starts with "*" in quotes`)
		}
		return a[name], nil
	case *ast.SequenceNode:
		n.kind = listNode
		for _, entry := range source.Values {
			item, err := a.resolve(entry)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
			n.size += item.size
		}
	case *ast.MappingNode:
		if err := a.resolveMap(n, source.Values); err != nil {
			return nil, err
		}
	default:
		return nil, errorAt(n.line, "this kind of YAML value is not supported")
	}
	if n.size += len(n.text); n.size > maxExpanded {
		return nil, expandsTooFar(n.line)
	}
	return n, nil
}

func (a anchors) resolveTag(source *ast.TagNode) (*node, *Error) {
	if !strings.HasPrefix(source.Start.Value, "!!") {
		return nil, errorAt(source.Start.Position.Line, `YAML tags are not supported; put a value that starts with "!" in quotes`)
	}
	value, err := a.resolve(source.Value)
	if err == nil && source.Start.Value == "!!str" && value.isScalar() {
		return &node{kind: textNode, line: value.line, text: value.text, size: value.size}, nil
	}
	return value, err
}

func (a anchors) resolveMap(n *node, entries []*ast.MappingValueNode) *Error {
	n.kind = mapNode
	present := map[string]bool{}
	var merged []*node
	for _, entry := range entries {
		value, err := a.resolve(entry.Value)
		if err != nil {
			return err
		}
		if n.size += value.size; n.size > maxExpanded {
			return expandsTooFar(value.line)
		}
		if entry.Key.IsMergeKey() {
			if value.kind == listNode {
				merged = append(merged, value.items...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		key, err := a.resolve(entry.Key)
		switch {
		case err != nil:
			return err
		case !key.isScalar():
			return errorAt(key.line, "a key must be text")
		case present[key.text]:
			return errorAt(key.line, "the key %q appears twice", key.text)
		}
		present[key.text] = true
		n.size += len(key.text)
		n.pairs = append(n.pairs, pair{key: key.text, line: key.line, value: value})
	}
	// A map's own keys win over merged ones, wherever the "<<" stands.
	for _, other := range merged {
		if other.kind != mapNode {
			return errorAt(n.line, `"<<" takes a map or a list of maps`)
		}
		for _, p := range other.pairs {
			if !present[p.key] {
				present[p.key] = true
				n.pairs = append(n.pairs, p)
			}
		}
	}
	return nil
}

// Limits that keep a small file from taking all of the server's memory.
const (
	maxNesting = 200
	// The parser's time grows with the square of a map's keys.
	maxKeys = 10_000
	// For each empty value the parser moves the tokens after it. Above alwaysEmpty
	// of them, a file may have as many as maxMoves pays for.
	alwaysEmpty = 1_000
	maxMoves    = 1_000_000_000
	// maxExpanded is in bytes, of which each value takes valueSize besides its text.
	maxExpanded = 16 << 20
	valueSize   = 16
)

func expandsTooFar(line int) *Error {
	return errorAt(line, "aliases expand to too many values, above %d MiB in all; use fewer of them, or smaller anchors", maxExpanded>>20)
}

func checkNesting(tokens token.Tokens) *Error {
	var brackets, dashes int
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType:
			if t.Prev == nil || t.Prev.Position.Line != t.Position.Line {
				dashes = 0
			}
			dashes++
		default:
		}
		if brackets+dashes > maxNesting {
			return errorAt(t.Position.Line, "values are nested too deeply, beyond %d levels", maxNesting)
		}
	}
	return nil
}

// checkKeyCount counts the keys that stand below each other.
func checkKeyCount(tokens token.Tokens) *Error {
	type block struct{ column, keys int }
	var open []block
	closeBeyond := func(column int) {
		for len(open) > 0 && open[len(open)-1].column > column {
			open = open[:len(open)-1]
		}
	}
	var start *token.Position
	counted, brackets := 0, 0
	for _, t := range tokens {
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			brackets++
		case t.Type == token.SequenceEndType || t.Type == token.MappingEndType:
			brackets--
		case brackets > 0:
		case t.Type == token.SequenceEntryType:
			closeBeyond(t.Position.Column)
		case start == nil || start.Line != t.Position.Line:
			start = t.Position
		case t.Type == token.MappingValueType && counted != start.Line:
			if closeBeyond(start.Column); len(open) == 0 || open[len(open)-1].column < start.Column {
				open = append(open, block{column: start.Column})
			}
			counted = start.Line
			if open[len(open)-1].keys++; open[len(open)-1].keys > maxKeys {
				return errorAt(start.Line, "a map has more than %d keys", maxKeys)
			}
		}
	}
	return nil
}

// checkEmptyCount counts the keys and dashes that have no value.
func checkEmptyCount(tokens token.Tokens) *Error {
	tokens = slices.DeleteFunc(slices.Clone(tokens), func(t *token.Token) bool { return t.Type == token.CommentType })
	type bracket struct{ isMap, hasColon bool }
	var open []bracket
	var key *token.Position
	count, limit := 0, max(alwaysEmpty, maxMoves/max(len(tokens), 1))
	for i := 0; i+1 < len(tokens); i++ {
		t, next := tokens[i], tokens[i+1]
		if t.Type != token.SequenceEntryType && (key == nil || key.Line != t.Position.Line) {
			key = t.Position
		}
		below, inner, empty := next.Position.Line > t.Position.Line, len(open)-1, false
		switch {
		case t.Type == token.SequenceStartType || t.Type == token.MappingStartType:
			open = append(open, bracket{isMap: t.Type == token.MappingStartType})
		case t.Type == token.MappingKeyType: // Too rare to look for its value.
			empty = true
		case t.Type == token.SequenceEntryType:
			empty = below && next.Position.Column <= t.Position.Column
		case inner < 0:
			// A key's list may stand in the key's own column.
			empty = t.Type == token.MappingValueType && below &&
				(next.Position.Column < key.Column || next.Position.Column == key.Column && next.Type != token.SequenceEntryType)
		case t.Type == token.MappingValueType:
			open[inner].hasColon, empty = true, endsEntry(next)
		case endsEntry(t):
			empty = open[inner].isMap && !open[inner].hasColon && tokens[i-1].Type != token.MappingStartType && tokens[i-1].Type != token.CollectEntryType
			if open[inner].hasColon = false; t.Type != token.CollectEntryType {
				open = open[:inner]
			}
		}
		if empty {
			if count++; count > limit {
				return errorAt(t.Position.Line, "too many values are left empty for a file this long; remove them, or write null")
			}
		}
	}
	return nil
}

func endsEntry(t *token.Token) bool {
	return t.Type == token.CollectEntryType || t.Type == token.MappingEndType || t.Type == token.SequenceEndType
}
