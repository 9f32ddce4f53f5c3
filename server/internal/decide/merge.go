package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/server/internal/comment"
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
	for _, s := range p.Stacks {
		d.takeOnGuards(s)
		d.refuse(s, "the pull request was merged first. Review the new plan, then comment `apply`")
		s.PausedAt = ""
		if inApply(s) {
			continue
		}
		if !mayLock(p) && p.GuardsError == "" {
			d.abandon(s)
			s.Done = true
			continue
		}
		if d.expire(s); settled(s) || s.Dormant {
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
			s.Intent = &store.Intent{Fingerprint: reviewed, Since: d.Now}
			d.expectOutcome(s)
		}
	}
}

// noteUnapproved remembers whose merge no approval covers, since the plans of other pull requests will hold its changes too.
func (d *decision) noteUnapproved(s *store.Stack) {
	if hasPlan(s) && len(d.missingApprovals(s, &store.Intent{Fingerprint: s.Plan.Fingerprint})) == 0 {
		return
	}
	lock, author := d.tx.Lock(s.State), d.pull.Author
	lock.Unapproved = slices.DeleteFunc(lock.Unapproved, func(merge locks.Merge) bool { return merge.Author == author })
	lock.Unapproved = append(lock.Unapproved, locks.Merge{Author: author, Seen: d.Now})
	d.tx.PutLock(lock)
}

// clearUnapproved forgets the merges that a stack's plan held, once its state matches that plan.
func (d *decision) clearUnapproved(s *store.Stack, flags stack.Flags) {
	if lock := d.tx.Lock(s.State); len(lock.Unapproved) > 0 && flags.Ordinary() && !flags.Partial() {
		lock.Unapproved = slices.DeleteFunc(lock.Unapproved, func(merge locks.Merge) bool { return !merge.Seen.After(s.AsOf) })
		d.tx.PutLock(lock)
	}
}

// noteCoauthors tells a merged stack who else has changes in its plan that nobody approved.
func (d *decision) noteCoauthors(s *store.Stack) {
	if s.Coauthors = nil; d.pull.State != vcs.Merged {
		return
	}
	for _, merge := range d.tx.Lock(s.State).Unapproved {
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
	previews := p.Source.Branch == p.BaseBranch && p.GuardsError == "" && !mayLock(p)
	through := !p.Oversized && p.Source.Head == p.Head && !slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return !settled(s) })
	if !givenUp && !previews && !through || slices.ContainsFunc(p.Stacks, inApply) {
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
		d.reply("Sluice is through with this pull request, which had too many stacks. What was not applied before stays unapplied. " +
			"Plan it in new pull requests, which may be empty, with `plan -p NAME`.")
	}
	for _, s := range p.Stacks {
		if !settled(s) && !s.Done && s.Phase != store.GivenUp {
			d.abandon(s)
		}
		s.Done = true
	}
}

// yieldToLaterMerge leaves a stack to a later merge, whose plan holds both
// changes, unless that would apply them before this pull request's upstream ones.
func (d *decision) yieldToLaterMerge(s *store.Stack, o *order) {
	lock := d.tx.Lock(s.State)
	place := lock.Place(d.Pull)
	// The later plan would not run the jobs.
	if place < 0 || inApply(s) || settled(s) || skipped(s) || s.Flags.Jobs {
		return
	}
	for _, claim := range lock.Claims {
		elsewhere := func(upstream *store.Stack) bool {
			return upstream.Successor == nil || *upstream.Successor != claim.Pull
		}
		if claim.Supersedes(lock.Claims[place]) && len(o.ahead(s, true)) == 0 && !slices.ContainsFunc(o.nearest(s, upstreamOf, skipped), elsewhere) {
			d.refuse(s, comment.Format("%s was merged later, and its plan holds these changes too", d.pullRef(claim.Pull)))
			d.abandon(s)
			s.Phase, s.Successor, s.SkippedAt = store.Superseded, &claim.Pull, d.Now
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
		d.reply(comment.Format("This pull request was closed after applying %s. Those changes are live but not on %s, "+
			"so the next plan there will undo them. Reopen it to merge or revert them.",
			comment.CodeList(applied, namesPerLine), comment.Code(d.pull.BaseBranch)))
	}
}
