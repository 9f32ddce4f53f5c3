package impact

import (
	"slices"
	"sort"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/discover"
	"github.com/sluice/sluice/internal/stack"
)

// index finds the report's stacks by what one commit calls them. It gives
// positions in the report.
type index struct {
	byName, byDir, byAddress map[string][]int
	byState                  map[stack.StateID][]int
	byGlob                   map[string][]int
	names, dirs              affixes
}

func newIndex() *index {
	return &index{
		byName: map[string][]int{}, byDir: map[string][]int{}, byAddress: map[string][]int{},
		byState: map[stack.StateID][]int{}, byGlob: map[string][]int{},
	}
}

func (x *index) add(s *discover.Stack, position int) {
	if x.byDir[s.Dir] == nil {
		x.dirs.words = append(x.dirs.words, s.Dir)
	}
	x.names.words = append(x.names.words, s.Name)
	x.byName[s.Name] = append(x.byName[s.Name], position)
	x.byDir[s.Dir] = append(x.byDir[s.Dir], position)
	x.byAddress[s.Address()] = append(x.byAddress[s.Address()], position)
	x.byState[s.State] = append(x.byState[s.State], position)
}

// find gives the stacks that an entry of depends_on names, and whether it took
// the entry for a glob.
func (x *index) find(pattern string) (found []int, isGlob bool) {
	for _, exact := range []map[string][]int{x.byName, x.byDir, x.byAddress} {
		if found := exact[pattern]; found != nil {
			return found, false
		}
	}
	if !globSyntax.MatchString(pattern) {
		return nil, false
	}
	found, known := x.byGlob[pattern]
	if known {
		return found, true
	}
	for _, name := range x.names.candidates(pattern) {
		if config.MatchesName(pattern, name) {
			found = append(found, x.byName[name]...)
		}
	}
	for _, dir := range x.dirs.candidates(pattern) {
		if doublestar.MatchUnvalidated(pattern, dir) {
			found = append(found, x.byDir[dir]...)
		}
	}
	x.byGlob[pattern] = found
	return found, true
}

// affixes narrows words down by a glob's fixed start or end, so that a glob for
// each tenant does not cost tenants times stacks.
type affixes struct {
	words, byEnd []string
}

func (a *affixes) candidates(glob string) []string {
	if a.byEnd == nil {
		slices.Sort(a.words)
		a.byEnd = slices.SortedFunc(slices.Values(a.words), compareFromEnd)
	}
	syntax := globSyntax.FindAllStringIndex(glob, -1)
	// "**" can stand for nothing, its slash included.
	start := strings.TrimSuffix(glob[:syntax[0][0]], "/")
	end := strings.TrimPrefix(glob[syntax[len(syntax)-1][1]:], "/")
	starting := span(a.words, start, strings.Compare, strings.HasPrefix)
	if ending := span(a.byEnd, end, compareFromEnd, strings.HasSuffix); len(ending) < len(starting) {
		return ending
	}
	return starting
}

func span(sorted []string, affix string, compare func(a, b string) int, has func(word, affix string) bool) []string {
	first, _ := slices.BinarySearchFunc(sorted, affix, compare)
	rest := sorted[first:]
	return rest[:sort.Search(len(rest), func(i int) bool { return !has(rest[i], affix) })]
}

func compareFromEnd(a, b string) int {
	for i := 1; i <= min(len(a), len(b)); i++ {
		if difference := int(a[len(a)-i]) - int(b[len(b)-i]); difference != 0 {
			return difference
		}
	}
	return len(a) - len(b)
}
