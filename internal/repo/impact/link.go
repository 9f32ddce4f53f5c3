package impact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/discover"
	"github.com/sluice/sluice/internal/suggest"
)

// linker works out how a report's stacks depend on each other.
type linker struct {
	// stacks and subjects are in one order.
	stacks   []Stack
	subjects []*subject
	// after has the stacks that remain, and before has the base's.
	after, before      *index
	declared, inferred graph
	// inDeclaredCycle are the stacks whose declared order cannot be kept.
	inDeclaredCycle map[int]bool

	advice map[string]string
	unseen []string
}

// link fills in the stacks' dependencies and rollouts. It gives what is wrong
// with the dependencies of unaffected stacks, which no plan would bring to light.
func link(stacks []Stack, subjects []*subject, base []*discover.Stack) (unseen []string) {
	l := &linker{
		stacks: stacks, subjects: subjects, after: newIndex(), before: newIndex(),
		declared: make(graph, len(stacks)), inferred: make(graph, len(stacks)), advice: map[string]string{},
		inDeclaredCycle: map[int]bool{},
	}
	positions := map[*discover.Stack]int{}
	for i, s := range subjects {
		positions[s.inBase] = i
		if !s.removed {
			l.after.add(s.Stack, i)
		}
	}
	for _, old := range base {
		if i, ok := positions[old]; ok {
			l.before.add(old, i)
		} else if heirs := l.after.byState[old.State]; heirs != nil {
			l.before.add(old, heirs[0])
		}
	}
	for i, s := range subjects {
		if !s.removed {
			l.linkRemaining(i)
			l.warnOfSharedState(i)
		}
		if s.inBase != nil {
			l.linkAsOnBase(i)
		}
	}
	l.yieldToDeclaredOrder()
	all := l.declared.union(l.inferred)
	l.failDeclaredCycles()
	l.markLoops(all)
	l.assignWaves(all)
	for i := range stacks {
		l.record(i, all[i])
	}
	return l.unseen
}

func (l *linker) linkRemaining(i int) {
	s := l.subjects[i]
	for _, dependency := range s.DependsOn {
		found, isGlob := l.after.find(dependency.Pattern)
		for _, j := range found {
			// Only a stack that names itself and nothing else depends on itself.
			if j != i || !isGlob && len(found) == 1 {
				l.declared[i] = append(l.declared[i], j)
			}
		}
		// A dropped stack's entries are those of the base's config.
		if len(found) > 0 || s.dropped {
			continue
		}
		entry := fmt.Sprintf("%s:%d: depends_on %q", config.Filename, dependency.Line, dependency.Pattern)
		onBase, _ := l.before.find(dependency.Pattern)
		if !l.linkRemoved(l.declared, i, onBase, entry) {
			l.fail(i, entry+" matches no stack"+l.advise(dependency.Pattern, onBase))
		}
	}
	for _, dir := range s.Units {
		found := l.after.byDir[dir]
		l.declared[i] = append(l.declared[i], found...)
		if found == nil && !l.linkRemoved(l.declared, i, l.before.byDir[dir], "A Terragrunt dependency of "+l.stacks[i].Name) {
			l.warn(i, "Its Terragrunt dependency "+dir+" is no stack, so it does not wait for it.")
		}
	}
	for _, state := range s.Reads {
		switch found := l.after.byState[state]; {
		case state == s.State:
		case found == nil:
			l.linkRemoved(l.inferred, i, l.before.byState[state], "A terraform_remote_state block of "+l.stacks[i].Name)
		default:
			l.inferred[i] = append(l.inferred[i], found...)
		}
	}
}

// linkRemoved links stack i to those of onBase that the change removes, and
// reports whether there are any.
func (l *linker) linkRemoved(into graph, i int, onBase []int, reference string) bool {
	removed := slices.DeleteFunc(slices.Clone(onBase), func(j int) bool { return !l.stacks[j].Removed })
	if len(removed) == 0 {
		return false
	}
	into[i] = append(into[i], removed...)
	warning := fmt.Sprintf("%s refers to %s, which this change removes. Update it, or it fails after the merge.", reference, l.some(removed, i))
	l.warn(i, warning)
	l.surface(i, warning)
	return true
}

// linkAsOnBase adds the dependencies that the base has, where either end is removed.
func (l *linker) linkAsOnBase(i int) {
	old := l.subjects[i].inBase
	add := func(into graph, found []int) {
		for _, j := range found {
			if j != i && (l.stacks[i].Removed || l.stacks[j].Removed) {
				into[i] = append(into[i], j)
			}
		}
	}
	for _, dependency := range old.DependsOn {
		found, _ := l.before.find(dependency.Pattern)
		add(l.declared, found)
	}
	for _, dir := range old.Units {
		add(l.declared, l.before.byDir[dir])
	}
	for _, state := range old.Reads {
		if state != old.State {
			add(l.inferred, l.before.byState[state])
		}
	}
}

// advise ends the sentence about a pattern that matches nothing. onBase are the
// stacks that it matched before they got other names.
func (l *linker) advise(pattern string, onBase []int) string {
	// Each search reads every name, and a mistake repeats for every tenant.
	const maxSearches = 20
	if len(onBase) > 0 {
		return "; after this change it is named " + l.some(onBase, -1)
	}
	if advice, known := l.advice[pattern]; known || len(l.advice) == maxSearches {
		return advice
	}
	l.advice[pattern] = ""
	if near := suggest.Near(pattern, slices.Concat(l.after.names.words, l.after.dirs.words), 3); len(near) > 0 {
		l.advice[pattern] = `; did you mean "` + strings.Join(near, `" or "`) + `"?`
	}
	return l.advice[pattern]
}

func (l *linker) warnOfSharedState(i int) {
	if sharers := l.after.byState[l.stacks[i].Declared]; len(sharers) > 1 {
		l.warn(i, "It resolves to the same state as "+l.some(sharers, i)+
			". They never run at once, but each can undo the other; give each its own key or workspace.")
	}
}

// some names the first few of the stacks at positions, other than except.
func (l *linker) some(positions []int, except int) string {
	const shown = 3
	var names []string
	for _, j := range positions {
		if j == except {
			continue
		}
		if len(names) == shown {
			return strings.Join(names, ", ") + " and others"
		}
		names = append(names, l.stacks[j].Name)
	}
	return strings.Join(names, ", ")
}

func (l *linker) record(i int, upstream []int) {
	s := &l.stacks[i]
	s.ReadsUnknownState = l.subjects[i].ReadsUnknownState
	for _, j := range upstream {
		if j != i {
			s.DependsOn = append(s.DependsOn, l.stacks[j].Name)
			s.Upstream = append(s.Upstream, l.stacks[j].Declared)
			if s.Loop != "" && !l.inDeclaredCycle[i] && slices.Contains(l.declared[i], j) {
				s.Ordered = append(s.Ordered, l.stacks[j].Name)
			}
		}
	}
	for _, state := range l.subjects[i].Reads {
		if state != s.Declared {
			s.Upstream = append(s.Upstream, state)
		}
	}
	slices.Sort(s.DependsOn)
	slices.Sort(s.Ordered)
	slices.Sort(s.Upstream)
	s.Upstream = slices.Compact(s.Upstream)
}

func (l *linker) warn(i int, warning string) {
	l.stacks[i].Warnings = append(l.stacks[i].Warnings, warning)
}

func (l *linker) fail(i int, cause string) {
	l.stacks[i].Error = cmp.Or(l.stacks[i].Error, cause)
	l.surface(i, cause)
}

func (l *linker) surface(i int, problem string) {
	const maxUnseen = 10
	if len(l.stacks[i].Because) == 0 && len(l.unseen) < maxUnseen && !slices.Contains(l.unseen, problem) {
		l.unseen = append(l.unseen, problem)
	}
}
