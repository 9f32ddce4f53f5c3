package decide

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
)

// linkStacks notes for each stack the nearest affected ones upstream of it,
// looking through those that the pull request does not affect.
func linkStacks(p *store.Pull, report *impact.Report) {
	known := byName(report)
	affected := map[string]*store.Stack{}
	for _, s := range p.Stacks {
		affected[s.Name] = s
	}
	for _, s := range p.Stacks {
		s.After = nil
		seen := map[string]bool{s.Name: true}
		for pending := slices.Clone(s.DependsOn); len(pending) > 0; pending = pending[1:] {
			name := pending[0]
			if seen[name] {
				continue
			}
			seen[name] = true
			upstream := affected[name]
			nearest := upstream != nil && !unordered(s, upstream)
			if nearest {
				s.After = append(s.After, name)
			}
			// The members of a loop do not wait for each other, so its dependents wait for each.
			if found := known[name]; found != nil && (!nearest || found.Loop != "") {
				pending = append(pending, found.DependsOn...)
			}
		}
	}
}

func byName(report *impact.Report) map[string]*impact.Stack {
	known := make(map[string]*impact.Stack, len(report.Stacks))
	for i := range report.Stacks {
		known[report.Stacks[i].Name] = &report.Stacks[i]
	}
	return known
}

func inOneLoop(a, b *store.Stack) bool { return a.Loop != "" && a.Loop == b.Loop }

// unordered reports whether a loop leaves it open which of two stacks goes first.
func unordered(s, upstream *store.Stack) bool {
	return inOneLoop(s, upstream) && !slices.Contains(s.Ordered, upstream.Name)
}

// goingAway reports whether a stack is to be destroyed, which reverses its order.
func goingAway(s *store.Stack) bool {
	if s.Plan != nil && !s.PlanDue {
		return s.Removed || s.Plan.Flags.Destroy
	}
	return s.Removed || s.Flags.Destroy
}

// order says which stacks have to be applied before which, as things stand. It
// remembers its answers, so a change to the stacks needs a new one.
type order struct {
	stacks     map[string]*store.Stack
	downstream map[string][]string
	// firstWave holds, by rollout, the unfinished stacks of its earliest such wave.
	firstWave map[string][]*store.Stack
	skipped   []*store.Stack
	moves     map[*store.Stack]bool
}

func newOrder(p *store.Pull) *order {
	o := &order{
		stacks: map[string]*store.Stack{}, downstream: map[string][]string{},
		firstWave: map[string][]*store.Stack{}, moves: map[*store.Stack]bool{},
	}
	for _, s := range p.Stacks {
		if o.stacks[s.Name] = s; skipped(s) {
			o.skipped = append(o.skipped, s)
		}
		for _, name := range s.After {
			o.downstream[name] = append(o.downstream[name], s.Name)
		}
		if group := s.Rollout.Group; group != "" && unfinished(s) && !goingAway(s) {
			switch first := o.firstWave[group]; {
			case len(first) == 0 || s.Rollout.Wave < first[0].Rollout.Wave:
				o.firstWave[group] = []*store.Stack{s}
			case s.Rollout.Wave == first[0].Rollout.Wave:
				o.firstWave[group] = append(first, s)
			}
		}
	}
	return o
}

// unfinished reports whether a stack has work of its own left. A dormant one
// has none: what it waits for is in the way of its dependents anyway.
func unfinished(s *store.Stack) bool { return !settled(s) && !s.Done && !s.Dormant }

// ahead gives the stacks that have to be applied before s: its upstream, for a
// destroy its dependents too, and an earlier wave unless it was asked for by name.
func (o *order) ahead(s *store.Stack, named bool) []*store.Stack {
	found := o.nearest(s, upstreamOf,
		func(upstream *store.Stack) bool { return unfinished(upstream) && !goingAway(upstream) })
	if goingAway(s) {
		return append(found, o.nearest(s, func(s *store.Stack) []string { return o.downstream[s.Name] }, unfinished)...)
	}
	if first := o.firstWave[s.Rollout.Group]; !named && len(first) > 0 && first[0].Rollout.Wave < s.Rollout.Wave {
		found = append(found, first...)
	}
	return found
}

// nearest follows edges from s, and stops at each stack that is wanted.
func (o *order) nearest(s *store.Stack, edges func(*store.Stack) []string, wanted func(*store.Stack) bool) []*store.Stack {
	var found []*store.Stack
	seen := map[string]bool{s.Name: true}
	for pending := slices.Clone(edges(s)); len(pending) > 0; pending = pending[1:] {
		next := o.stacks[pending[0]]
		if next == nil || seen[next.Name] {
			continue
		}
		if seen[next.Name] = true; wanted(next) {
			found = append(found, next)
		} else {
			pending = append(pending, edges(next)...)
		}
	}
	return found
}

// moving reports whether a stack will get further with nobody's help.
func (o *order) moving(s *store.Stack) bool {
	if known, ok := o.moves[s]; ok {
		return known
	}
	// Waves and dependencies can form a circle, which does not move.
	o.moves[s] = false
	switch {
	case s.Phase == store.Applying:
		o.moves[s] = true
	case s.Intent != nil:
		o.moves[s] = len(o.stalled(s)) == 0
	case s.FailedApply != "":
	case planning(s):
		o.moves[s] = true
	case len(s.WaitsFor) > 0:
		o.moves[s] = len(slices.DeleteFunc(o.awaited(s), o.moving)) == 0
	}
	return o.moves[s]
}

func (o *order) awaited(s *store.Stack) []*store.Stack {
	var awaited []*store.Stack
	for _, name := range s.WaitsFor {
		if upstream := o.stacks[name]; upstream != nil {
			awaited = append(awaited, upstream)
		}
	}
	return awaited
}

// stalled gives the stacks ahead of a wish that nothing is going to apply.
func (o *order) stalled(s *store.Stack) []*store.Stack {
	stalled := slices.DeleteFunc(append(o.ahead(s, s.Intent.Named), o.awaited(s)...), o.moving)
	left := o.skippedUpstream(s)
	for _, other := range o.skipped {
		if !s.Intent.Named && other.Rollout.Group == s.Rollout.Group && other.Rollout.Wave < s.Rollout.Wave {
			left = append(left, other)
		}
	}
	// Only a person who has seen that can know whether another pull request has applied them.
	return append(stalled, slices.DeleteFunc(left, func(other *store.Stack) bool {
		return s.Intent.By != nil && s.Intent.Since.After(other.SkippedAt)
	})...)
}

// skipped reports whether a merged pull request has left a stack to another.
func skipped(s *store.Stack) bool { return s.Phase == store.Superseded || s.Phase == store.GivenUp }

func (o *order) skippedUpstream(s *store.Stack) []*store.Stack {
	if len(o.skipped) == 0 {
		return nil
	}
	return o.nearest(s, upstreamOf, skipped)
}

func upstreamOf(s *store.Stack) []string { return s.After }

func namesOf(stacks []*store.Stack) []string {
	names := make([]string, len(stacks))
	for i, s := range stacks {
		names[i] = s.Name
	}
	slices.SortFunc(names, cmp.Compare)
	return slices.Compact(names)
}
