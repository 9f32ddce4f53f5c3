package impact

import (
	"fmt"
	"slices"
	"strings"
)

// yieldToDeclaredOrder drops each inferred edge whose upstream is declared to
// come later. Only an edge within a cycle can be one, so others cost no search.
func (l *linker) yieldToDeclaredOrder() {
	_, componentOf := l.declared.union(l.inferred).components()
	readers := map[int]map[int]bool{}
	for reader, upstream := range l.inferred {
		for _, read := range upstream {
			if componentOf[read] != componentOf[reader] {
				continue
			}
			if readers[read] == nil {
				readers[read] = map[int]bool{}
			}
			readers[read][reader] = true
		}
	}
	type edge struct{ reader, read int }
	contradicted := map[edge]bool{}
	for read, pending := range readers {
		l.declared.search(read, componentOf, func(earlier int) bool {
			if pending[earlier] {
				contradicted[edge{earlier, read}] = true
				delete(pending, earlier)
			}
			return len(pending) == 0
		})
	}
	for reader := range l.inferred {
		l.inferred[reader] = slices.DeleteFunc(l.inferred[reader], func(read int) bool { return contradicted[edge{reader, read}] })
	}
}

// failDeclaredCycles leaves out removed stacks, since removal is one way to mend a cycle.
func (l *linker) failDeclaredCycles() {
	remaining := make(graph, len(l.declared))
	for i, upstream := range l.declared {
		if !l.stacks[i].Removed {
			remaining[i] = upstream
		}
	}
	l.eachCycle(remaining, func(members []int, shown string) {
		cause := "the declared dependencies form a cycle: " + shown + "; remove one of them"
		for _, i := range members {
			l.fail(i, cause)
			l.inDeclaredCycle[i] = true
			l.stacks[i].Loop = l.stacks[members[0]].Name
		}
	})
}

// markLoops follows failDeclaredCycles, whose members need no warning.
func (l *linker) markLoops(all graph) {
	l.eachCycle(all, func(members []int, shown string) {
		warning := "The dependencies form a cycle: " + shown + ". Its stacks apply one at a time; depends_on can settle their order."
		for _, i := range members {
			if l.stacks[i].Loop == "" {
				l.warn(i, warning)
			}
			l.stacks[i].Loop = l.stacks[members[0]].Name
		}
	})
}

// eachCycle gives each set of stacks that all depend on each other, with one
// cycle among them spelled out.
func (l *linker) eachCycle(g graph, found func(members []int, shown string)) {
	const maxShown = 20
	components, componentOf := g.components()
	for _, members := range components {
		cycle := g.cycle(members[0], componentOf)
		if cycle == nil {
			continue
		}
		var names []string
		for _, i := range cycle {
			names = append(names, l.stacks[i].Name)
		}
		if len(names) > maxShown {
			names = slices.Replace(names, maxShown-2, len(names)-1, fmt.Sprintf("(%d more)", len(names)-maxShown+1))
		}
		shown := strings.Join(names, " -> ")
		if len(members) >= len(cycle) {
			slices.Sort(cycle)
			others := slices.DeleteFunc(slices.Clone(members), func(i int) bool {
				_, isShown := slices.BinarySearch(cycle, i)
				return isShown
			})
			shown += ", with further cycles through " + l.some(others, -1)
		}
		found(members, shown)
	}
}
