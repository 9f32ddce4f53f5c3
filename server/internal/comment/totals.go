package comment

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/stack"
)

// statesByUrgency orders rows and tallies: what needs a person comes first.
var statesByUrgency = []State{
	Interrupted, ApplyFailed, PlanFailed, Removed, Applying, Planning, Planned,
	Waiting, Preview, NotPlanned, Superseded, LeftOut, Applied, NoChanges,
}

func (s State) icon() Markdown {
	switch s {
	case PlanFailed, ApplyFailed:
		return "❌"
	case Interrupted, Removed:
		return "⚠️"
	case Planning, Applying:
		return "🔄"
	case Planned:
		return "📋"
	case Preview:
		return "👀"
	case Waiting:
		return "⏳"
	case Applied:
		return "✅"
	default:
		return "➖"
	}
}

func (r Row) counts() stack.Counts {
	if r.Counts == nil {
		return stack.Counts{}
	}
	return *r.Counts
}

func (r Row) destructive() bool {
	return r.counts().Destroy > 0 || len(r.Destroys) > 0 || len(r.Replaces) > 0
}

// byUrgency puts the rows that destroy first. Like rows keep their order.
func byUrgency(rows []Row) []Row {
	rank := func(r Row) int {
		if r.destructive() {
			return slices.Index(statesByUrgency, r.State)
		}
		return slices.Index(statesByUrgency, r.State) + len(statesByUrgency)
	}
	return slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int { return cmp.Compare(rank(a), rank(b)) })
}

// groupBy keeps the order of the rows, and of each group's first row.
func groupBy[K comparable](rows []Row, key func(Row) K) [][]Row {
	var groups [][]Row
	places := map[K]int{}
	for _, row := range rows {
		k := key(row)
		place, known := places[k]
		if !known {
			place = len(groups)
			places[k] = place
			groups = append(groups, nil)
		}
		groups[place] = append(groups[place], row)
	}
	return groups
}

func where(rows []Row, keep func(Row) bool) []Row {
	var kept []Row
	for _, row := range rows {
		if keep(row) {
			kept = append(kept, row)
		}
	}
	return kept
}

func inState(rows []Row, states ...State) []Row {
	return where(rows, func(r Row) bool { return slices.Contains(states, r.State) })
}

// total is nil if no row has a plan.
func total(rows []Row) *stack.Counts {
	var sum stack.Counts
	planned := false
	for _, row := range rows {
		sum = sum.Plus(row.counts())
		planned = planned || row.Counts != nil
	}
	if !planned {
		return nil
	}
	return &sum
}

// tense words the totals of a plan, or of an apply.
type tense struct{ add, change, destroy, imported, move, forget, invoke, cleanUp Markdown }

var (
	future = tense{"to add", "to change", "to destroy", "to import", "to move", "to forget", "to invoke", "to clean up"}
	past   = tense{"added", "changed", "destroyed", "imported", "moved", "forgotten", "invoked", "cleaned up"}
)

func tenseOf(rows []Row) tense {
	if slices.ContainsFunc(rows, func(r Row) bool { return r.State != Applied }) {
		return future
	}
	return past
}

func (t tense) all(c stack.Counts) Markdown {
	return Join(append([]Markdown{
		number(c.Add) + " " + t.add,
		number(c.Change) + " " + t.change,
		number(c.Destroy) + " " + t.destroy,
	}, t.rare(c)...), ", ")
}

// rare words the totals that have no column. Outputs change along with most
// resources, so they are news only when nothing else changes.
func (t tense) rare(c stack.Counts) []Markdown {
	var parts []Markdown
	add := func(n int, words Markdown) {
		if n > 0 {
			parts = append(parts, number(n)+" "+words)
		}
	}
	add(c.Import, t.imported)
	add(c.Move, t.move)
	add(c.Forget, t.forget)
	add(c.Invoke, t.invoke)
	add(c.CleanUp, t.cleanUp)
	if c.Outputs > 0 && c == (stack.Counts{Outputs: c.Outputs}) {
		parts = append(parts, Count(c.Outputs, "output")+" "+t.change)
	}
	return parts
}
