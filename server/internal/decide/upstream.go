package decide

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// changesOutputs reports whether a stack's plan has new outputs that are not known to be in its state.
func changesOutputs(s *store.Stack) bool {
	return s.Plan != nil && (s.Plan.Counts.Outputs > 0 || s.Plan.Opaque) && s.Phase != store.Applied && !s.Done
}

// addDependents brings in the untouched stacks that read outputs which are
// about to change. They stay dormant until that has happened.
func (d *decision) addDependents() {
	p := d.pull
	if !d.fresh() {
		return
	}
	changing, affected := map[string]bool{}, map[string]bool{}
	for _, s := range p.Stacks {
		changing[s.Name], affected[s.Name] = changesOutputs(s), true
	}
	anyChanging := slices.ContainsFunc(p.Stacks, changesOutputs)
	for _, found := range d.Facts.Report.Stacks {
		reads := found.ReadsUnknownState && anyChanging || slices.ContainsFunc(found.DependsOn, func(name string) bool { return changing[name] })
		if reads && !affected[found.Name] {
			s := update(nil, found, false)
			s.Downstream, s.Dormant, s.AsOf = true, true, d.Now
			p.Stacks = append(p.Stacks, s)
		}
	}
	sortStacks(p)
	d.assumeUpstream()
	linkStacks(p, d.Facts.Report)
}

// assumeUpstream has each stack that reads an unknown state follow all outputs that the pull request changes.
func (d *decision) assumeUpstream() {
	p := d.pull
	for _, s := range p.Stacks {
		if !s.ReadsUnknownState {
			continue
		}
		// The lists are the report's, which is shared.
		s.Upstream, s.DependsOn = slices.Clip(s.Upstream), slices.Clip(s.DependsOn)
		for _, writer := range p.Stacks {
			if writer == s || !changesOutputs(writer) && !writer.Touched {
				continue
			}
			if !slices.Contains(s.Upstream, writer.Declared) {
				s.Upstream = append(s.Upstream, writer.Declared)
			}
			// Of two that may each read the other, only one can wait. The other is planned again if it went first.
			first := !writer.ReadsUnknownState || s.Downstream && !writer.Downstream
			if first && !slices.Contains(s.DependsOn, writer.Name) && !d.dependsOn(writer.Name, s.Name, map[string]bool{}) {
				s.DependsOn = append(s.DependsOn, writer.Name)
			}
		}
	}
}

// dependsOn reports whether one stack is downstream of another, at any distance.
func (d *decision) dependsOn(name, upstream string, seen map[string]bool) bool {
	var direct []string
	if s := d.pull.Stack(name); s != nil {
		direct = s.DependsOn
	} else if found := d.reported(name); found != nil {
		direct = found.DependsOn
	}
	seen[name] = true
	return slices.ContainsFunc(direct, func(next string) bool { return next == upstream || !seen[next] && d.dependsOn(next, upstream, seen) })
}

// reported returns a stack of the report, or nil.
func (d *decision) reported(name string) *impact.Stack {
	if d.known == nil {
		d.known = byName(d.Facts.Report)
	}
	return d.known[name]
}

// findWaits notes which stacks read outputs that this pull request may yet change.
func findWaits(p *store.Pull) {
	stacks := newOrder(p).stacks
	// passesOn is whether a stack waits for something that its dependents must wait for too.
	passesOn := map[*store.Stack]bool{}
	var visit func(s *store.Stack) bool
	visit = func(s *store.Stack) bool {
		if known, visited := passesOn[s]; visited {
			return known
		}
		passesOn[s], s.WaitsFor = false, nil
		if s.Done || s.Error != "" && !s.Dormant || goingAway(s) {
			return false
		}
		for _, name := range s.DependsOn {
			upstream := stacks[name]
			switch {
			case upstream == nil:
			case !s.Dormant && (unordered(s, upstream) || goingAway(upstream)):
				// These have no order, or the reverse one.
			case visit(upstream) || changesOutputs(upstream) || planning(upstream):
				s.WaitsFor = append(s.WaitsFor, name)
				passesOn[s] = passesOn[s] || !goingAway(upstream) && !unordered(s, upstream)
			}
		}
		return passesOn[s]
	}
	for _, s := range p.Stacks {
		visit(s)
	}
}

// followUpstream plans again whatever was planned before an upstream stack's
// outputs changed, in any pull request, once no more of them are about to.
func (d *decision) followUpstream() {
	p := d.pull
	if findWaits(p); !workable(p) {
		return
	}
	for _, s := range p.Stacks {
		atRest := inPhase(store.Left, store.LeftOut, store.Orphaned, store.Superseded, store.GivenUp)(s) || s.Phase == store.Idle && !s.Dormant ||
			goingAway(s) && !hasPlan(s)
		if s.Done || atRest {
			continue
		}
		d.watchGenerated(s)
		if !d.upstreamChanged(s) || inApply(s) || len(s.WaitsFor) > 0 {
			continue
		}
		ours := slices.ContainsFunc(p.Stacks, func(other *store.Stack) bool { return other.Touched && slices.Contains(s.DependsOn, other.Name) })
		if s.Dormant && !ours {
			// Whoever changed the outputs has the stack as a dependent of their own.
			continue
		}
		// Members of a loop could set each other off for ever.
		s.OnRequest = s.OnRequest || (s.Loop != "" || s.ReadsUnknownState) && s.Phase == store.Applied
		d.reset(s)
		s.Dormant, s.Downstream, s.AsOf = false, s.Downstream || ours, d.Now
		s.PlanDue = s.PlanDue || s.Intent != nil || whyNoAutoplan(p, s) == ""
		// Its own dependents now wait for it.
		findWaits(p)
	}
	p.Stacks = slices.DeleteFunc(p.Stacks, func(s *store.Stack) bool { return s.Dormant && len(s.WaitsFor) == 0 })
}

// upstreamChanged also asks to be told of the next change.
func (d *decision) upstreamChanged(s *store.Stack) (changed bool) {
	for _, state := range s.Upstream {
		lock := d.tx.Lock(state)
		if lock.Watch(d.Pull) {
			d.tx.PutLock(lock)
		}
		// A plan may have failed for want of an object that no output tells of.
		changed = changed || lock.OutputsChangedAt.After(s.AsOf) || s.Phase == store.PlanFailed && lock.ChangedAt.After(s.AsOf)
	}
	return changed
}

// upstreamInFlux reports whether an apply is changing outputs that a stack
// reads, and whether that apply is interrupted.
func (d *decision) upstreamInFlux(s *store.Stack) (inFlux, interrupted bool) {
	for _, state := range s.Upstream {
		if id := d.tx.Lock(state).ChangingOutputs; id != "" {
			run, _ := d.tx.Run(id)
			inFlux, interrupted = true, interrupted || run.Result != nil && run.Result.Outcome == runspec.Interrupted
		}
	}
	return inFlux, interrupted
}

// announceOutputs marks the states under which dependents know a stack: the
// one that its code declares, and the one that it was found to use.
func (d *decision) announceOutputs(s *store.Stack) {
	if !changesOutputs(s) {
		return
	}
	s.Announced = slices.Concat(slices.Compact([]stack.StateID{s.State, s.Declared}), s.Aliases)
	d.changeAnnounced(s, func(lock *locks.Lock) { lock.ChangingOutputs = s.Run })
}

func (d *decision) changeAnnounced(s *store.Stack, change func(*locks.Lock)) {
	for _, state := range s.Announced {
		lock := d.tx.Lock(state)
		change(&lock)
		d.tx.PutLock(lock)
	}
}

func (d *decision) tellWatchers(lock *locks.Lock) {
	for _, watcher := range lock.Watchers {
		d.wake(watcher)
	}
	lock.Watchers = nil
}

// awaitsPreparation reports whether the generated files are older than outputs that they may hold.
func awaitsPreparation(p *store.Pull) bool {
	// The commits of a merge that is through are not read again.
	return p.Source.Prepared && p.Source.PreparedAfter.Before(p.PrepareAfter) && (p.State != vcs.Merged || !p.Finished)
}

// prepareAfter has the prepare hooks run again, unless they have since a moment.
func (d *decision) prepareAfter(moment time.Time) {
	if p := d.pull; p.Source.Prepared && moment.After(p.PrepareAfter) {
		p.PrepareAfter = d.Now
	}
}

// watchGenerated looks at what a stack's generated files may take from upstream. Sluice cannot
// see what a prepare hook reads, so it takes every upstream state to count.
func (d *decision) watchGenerated(s *store.Stack) {
	p := d.pull
	if s.UnappliedUpstream = nil; !p.Source.Prepared {
		return
	}
	for _, state := range s.Upstream {
		// The hooks have run on this head since it was first seen.
		if changed := d.tx.Lock(state).ChangedAt; changed.After(p.HeadSeen) {
			d.prepareAfter(changed)
		}
	}
	for _, name := range s.DependsOn {
		if upstream, known := d.tx.KnownStack(d.Pull.Repo, name); known && p.Stack(name) == nil && d.readingAt(upstream.Declared, "").LacksOutputs {
			s.UnappliedUpstream = append(s.UnappliedUpstream, name)
		}
	}
}
