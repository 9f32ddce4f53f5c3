package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// observeMerge acts once on a merge: what is not applied yet is planned again
// at the base's tip, and applied by itself only under apply_on: merge.
func (d *decision) observeMerge() {
	p := d.pull
	if p.State != vcs.Merged || p.Source.Merged || !d.fresh() {
		return
	}
	p.Source.Merged = true
	d.reindex()
	for _, s := range p.Stacks {
		d.takeOnGuards(s)
		d.refuse(s, MergedFirst)
		s.PausedAt = ""
		if s.InApply() {
			continue
		}
		if !MayLock(p) && p.GuardsError == "" {
			d.abandon(s)
			s.Done = true
			continue
		}
		d.expire(s)
		if s.Settled() || s.AwaitsOutputs {
			continue
		}
		d.noteUnapproved(s)
		d.reset(s)
		s.PlanDue = true
		reviewed := s.ShownAt(store.Moment{Forge: p.MergedAt, Local: d.Now})
		if s.Rules.ApplyOn != stack.OnMerge && !s.Removed {
			s.Flags = s.Flags.Full()
		}
		if s.Rules.ApplyOn == stack.OnMerge && !s.Removed && !s.OnRequest && reviewed != "" {
			s.ApplyRequest = &store.ApplyRequest{Fingerprint: reviewed, Since: d.Now}
			d.pending.expect(s.Name)
		}
	}
}

// noteUnapproved remembers whose merge no approval covers, since the plans of other pull requests will hold its changes too.
func (d *decision) noteUnapproved(s *store.Stack) {
	if !s.HasPlan() || len(d.missingApprovals(s, &store.ApplyRequest{Fingerprint: s.Plan.Fingerprint})) > 0 {
		d.locks.AddUnapproved(s.State, d.pull.Author)
	}
}

// clearUnapproved forgets the merges that a stack's plan held, once its state matches that plan.
func (d *decision) clearUnapproved(s *store.Stack, flags stack.Flags) {
	if flags.Ordinary() && !flags.Partial() {
		d.locks.ClearUnapproved(s.State, s.AsOf)
	}
}

// noteCoauthors tells a merged stack who else has changes in its plan that nobody approved.
func (d *decision) noteCoauthors(s *store.Stack) {
	s.Coauthors = nil
	if d.pull.State != vcs.Merged {
		return
	}
	for _, merge := range d.locks.Lock(s.State).Unapproved {
		if merge.Author != d.pull.Author {
			s.Coauthors = append(s.Coauthors, merge.Author)
		}
	}
}

// finishWithoutSource keeps locks from hanging on commits that can no longer be
// fetched, where the record shows that the merge leaves nothing to apply.
func (d *decision) finishWithoutSource() {
	p := d.pull
	if p.State != vcs.Merged || p.Problem == "" {
		return
	}
	givenUp := len(p.Stacks) > 0 && count(p, func(s *store.Stack) bool { return s.Done || s.Phase == store.GivenUp }) == len(p.Stacks)
	previews := p.Source.Branch == p.BaseBranch && p.GuardsError == "" && !MayLock(p)
	through := !p.Oversized && p.Source.Head == p.Head && !slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return !s.Settled() })
	if !givenUp && !previews && !through || slices.ContainsFunc(p.Stacks, (*store.Stack).InApply) {
		return
	}
	p.Oversized = p.Oversized && !previews
	d.finishUnread()
}

// finishUnread leaves the statuses of an oversized pull request red.
func (d *decision) finishUnread() {
	p := d.pull
	p.Source.Merged, p.Problem = true, ""
	if p.Oversized {
		d.reply(OversizedGivenUp)
	}
	for _, s := range p.Stacks {
		if !s.Settled() && !s.Done && s.Phase != store.GivenUp {
			d.abandon(s)
		}
		s.Done = true
	}
}

// yieldToLaterMerge leaves a stack to a later merge, whose plan holds both
// changes, unless that would apply them before this pull request's upstream ones.
func (d *decision) yieldToLaterMerge(s *store.Stack, o *order) {
	lock := d.locks.Lock(s.State)
	place := lock.Place(d.Pull)
	// The later plan would not run the jobs.
	if place < 0 || s.InApply() || s.Settled() || s.Skipped() || s.Flags.Jobs {
		return
	}
	for _, claim := range lock.Claims {
		elsewhere := func(upstream *store.Stack) bool {
			return upstream.Successor == nil || *upstream.Successor != claim.Pull
		}
		if claim.Supersedes(lock.Claims[place]) && len(o.ahead(s)) == 0 && !slices.ContainsFunc(o.nearest(s, upstreamOf, (*store.Stack).Skipped), elsewhere) {
			d.refuse(s, Superseded(claim.Pull))
			d.abandon(s)
			s.Supersede(claim.Pull, d.Now)
			return
		}
	}
}

func (d *decision) warnOfUnmergedApplies() {
	var applied []string
	for _, s := range d.pull.Stacks {
		if s.AppliedCommit != "" {
			applied = append(applied, s.Name)
		}
	}
	if len(applied) > 0 {
		d.reply(ClosedAfterApply(applied))
	}
}
