package schedule

import "slices"

// maxOvertakes keeps a stream of new groups from starving an old one.
const maxOvertakes = 3

type group struct {
	name           string
	applies, plans []*Turn
	running        int
	// yields is how many new groups may still go ahead of its next turn.
	yields int
}

// queue holds the groups that have runs, waiting or not, in the order of their next turn.
type queue struct{ groups []*group }

func (g *group) waiting(apply bool) *[]*Turn {
	if apply {
		return &g.applies
	}
	return &g.plans
}

func (q *queue) find(name string) *group {
	if i := slices.IndexFunc(q.groups, func(g *group) bool { return g.name == name }); i >= 0 {
		return q.groups[i]
	}
	return nil
}

// join gives the group of that name. A new one goes ahead of those that have had a turn.
func (q *queue) join(name string) *group {
	if g := q.find(name); g != nil {
		return g
	}
	at := len(q.groups)
	for ; at > 0 && q.groups[at-1].yields > 0; at-- {
		q.groups[at-1].yields--
	}
	q.groups = slices.Insert(q.groups, at, &group{name: name})
	return q.groups[at]
}

func (q *queue) add(t *Turn) {
	waiting := q.join(t.request.Group).waiting(t.request.Apply)
	*waiting = append(*waiting, t)
}

func (q *queue) remove(t *Turn) {
	if g := q.find(t.request.Group); g != nil {
		waiting := g.waiting(t.request.Apply)
		*waiting = without(*waiting, t)
		q.dropIfDone(g)
	}
}

func (q *queue) first(apply bool, eligible func(*Turn) bool) *Turn {
	for _, g := range q.groups {
		waiting := *g.waiting(apply)
		if i := slices.IndexFunc(waiting, eligible); i >= 0 {
			return waiting[i]
		}
	}
	return nil
}

func (q *queue) started(name string) {
	g := q.find(name)
	if g == nil {
		g = &group{name: name}
	}
	g.running++
	g.yields = maxOvertakes
	q.groups = append(without(q.groups, g), g)
}

func (q *queue) ended(name string) {
	g := q.find(name)
	g.running--
	q.dropIfDone(g)
}

func (q *queue) dropIfDone(g *group) {
	if g.running+len(g.applies)+len(g.plans) == 0 {
		q.groups = without(q.groups, g)
	}
}
