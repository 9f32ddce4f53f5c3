// Package graph lays out the dependencies of stacks in layers, and groups like
// stacks until the picture is small enough to read.
package graph

import (
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	maxColumns, maxRows = 12, 10
	// manyTenants of one directory are grouped even where there is room.
	manyTenants = 4
)

// Stack is a node.
type Stack struct {
	Name, Dir string
	DependsOn []string
	Locked    bool
}

type node struct {
	Stack
	before, after []*node
	depth         int
	visited       bool
}

type group []*node

// connect leaves out the stacks that have no edge, and the edges to unknown stacks.
func connect(stacks []Stack) []*node {
	nodes, named := make([]*node, len(stacks)), map[string]*node{}
	for i, stack := range stacks {
		nodes[i] = &node{Stack: stack}
		named[stack.Name] = nodes[i]
	}
	for _, n := range nodes {
		for _, name := range n.DependsOn {
			if upstream := named[name]; upstream != nil && upstream != n {
				n.before, upstream.after = append(n.before, upstream), append(upstream.after, n)
			}
		}
	}
	return slices.DeleteFunc(nodes, func(n *node) bool { return len(n.before)+len(n.after) == 0 })
}

func (n *node) measure() int {
	if !n.visited {
		n.visited = true // A circle ends here.
		deepest := 0
		for _, upstream := range n.before {
			deepest = max(deepest, upstream.measure()+1)
		}
		n.depth = deepest
	}
	return n.depth
}

// layers puts each stack after all that it depends on. A last layer that holds
// several depths is one group, as no edge is drawn within a layer.
func layers(nodes []*node) [][]group {
	byDepth := map[int][]group{}
	for _, n := range nodes {
		byDepth[n.measure()] = append(byDepth[n.measure()], group{n})
	}
	var all [][]group
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		all = append(all, condense(byDepth[depth]))
	}
	if len(all) > maxColumns {
		rest := slices.Concat(slices.Concat(all[maxColumns-1:]...)...)
		all = append(all[:maxColumns-1], []group{rest})
	}
	return all
}

// likenesses are tried in this order, for as long as a layer is too tall.
var likenesses = []func(*node) string{
	func(n *node) string { return names(n.before) + "\n" + names(n.after) },
	func(n *node) string { return path.Base(n.Dir) },
	func(n *node) string { return path.Dir(n.Dir) },
	func(n *node) string { top, _, _ := strings.Cut(n.Dir, "/"); return top },
}

func names(nodes []*node) string {
	all := make([]string, len(nodes))
	for i, n := range nodes {
		all[i] = n.Name
	}
	slices.Sort(all)
	return strings.Join(all, "\x00")
}

func condense(layer []group) []group {
	layer = merge(layer, manyTenants, func(n *node) string { return n.Dir })
	for _, likeness := range likenesses {
		if len(layer) > maxRows {
			layer = merge(layer, 2, likeness)
		}
	}
	if len(layer) > maxRows {
		slices.SortStableFunc(layer, func(a, b group) int { return len(b) - len(a) })
		layer = append(layer[:maxRows-1], slices.Concat(layer[maxRows-1:]...))
	}
	return layer
}

// merge joins the groups whose stacks all have the same key, where there are at least so many.
func merge(layer []group, least int, key func(*node) string) (merged []group) {
	var keys []string
	alike := map[string][]group{}
	for _, g := range layer {
		k := key(g[0])
		if slices.ContainsFunc(g[1:], func(n *node) bool { return key(n) != k }) {
			merged = append(merged, g)
			continue
		}
		if alike[k] == nil {
			keys = append(keys, k)
		}
		alike[k] = append(alike[k], g)
	}
	for _, k := range keys {
		if len(alike[k]) >= least {
			merged = append(merged, slices.Concat(alike[k]...))
		} else {
			merged = append(merged, alike[k]...)
		}
	}
	return merged
}

// label is a stack's name, or for several the whole words that start and end all of theirs.
func (g group) label() string {
	const separators = "/:-_."
	prefix, suffix := g[0].Name, g[0].Name
	if len(g) == 1 {
		return prefix
	}
	for _, n := range g {
		for !strings.HasPrefix(n.Name, prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	prefix = prefix[:strings.LastIndexAny(prefix, separators)+1]
	for _, n := range g {
		for !strings.HasSuffix(n.Name[len(prefix):], suffix) {
			suffix = suffix[1:]
		}
	}
	if at := strings.IndexAny(suffix, separators); at >= 0 {
		return prefix + "*" + suffix[at:]
	}
	if prefix == "" {
		return "various"
	}
	return prefix + "*"
}
