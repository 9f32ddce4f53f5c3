package decide

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/locks"
	"github.com/sluice/sluice/vcs"
)

// reconcile moves every stack as far as it can go now. One stack's step can
// free or stall another, so it goes round until nothing changes.
func (d *decision) reconcile() {
	p := d.pull
	d.finishWithoutSource()
	for last, now := []progress(nil), progressOf(p); last == nil || !slices.Equal(last, now); last, now = now, progressOf(p) {
		d.advance()
	}
	d.findDeadlock()
	d.endRounds()
	d.wantsFacts = d.wantsFacts || p.Workable() && awaitsPreparation(p)

	// The comment says what is still needed, so read that once the plans are in.
	if p.Workable() && !p.Review.Current && slices.ContainsFunc(p.Stacks, (*store.Stack).HasPlan) && !slices.ContainsFunc(p.Stacks, (*store.Stack).PlanPending) {
		d.wantsFacts = true
	}
}

// progress is what one stack's step means to the others.
type progress struct {
	phase                          store.Phase
	requested, due, waiting, ended bool
}

func progressOf(p *store.Pull) []progress {
	all := make([]progress, len(p.Stacks))
	for i, s := range p.Stacks {
		all[i] = progress{s.Phase, s.ApplyRequest != nil, s.PlanDue, len(s.WaitsFor) > 0, s.Done}
	}
	return all
}

func (d *decision) advance() {
	p := d.pull
	d.review()
	if !p.Workable() {
		d.settleLocks()
		return
	}
	// Stacks yield first, upstream ones before the rest, so that no apply passes one that is about to.
	for again := p.Source.Merged; again; {
		d.settleLocks()
		o, before := newOrder(p), count(p, (*store.Stack).Skipped)
		for _, s := range p.Stacks {
			d.yieldToLaterMerge(s, o)
		}
		again = count(p, (*store.Stack).Skipped) > before
	}
	d.refuseStalled()
	o := newOrder(p)
	for _, s := range p.Stacks {
		d.requestOnApproval(s, o)
	}
	d.settleLocks()
	for _, s := range p.Stacks {
		if s.Done {
			continue
		}
		o.countApply(s, -1)
		d.advanceApply(s, o)
		d.advancePlan(s, o)
		o.countApply(s, 1)
		// A stack with no changes may still get some from an apply upstream.
		s.Done = p.Source.Merged && (s.Skipped() || s.Settled() && s.AfterHooks == "" && !awaitsPreparation(p) && len(o.ahead(s)) == 0)
	}
}

// review voids whatever no longer holds. It is idempotent.
func (d *decision) review() {
	d.reindex()
	if d.fresh() {
		d.addDependents()
		d.assumeUpstream()
		linkStacks(d.pull, d.byName, d.reported().byName)
	}
	for _, s := range d.pull.Stacks {
		d.takeOnGuards(s)
		d.noteCoauthors(s)
		switch {
		case s.Done || s.InApply():
			d.reviewEdit(s)
		case d.pull.State == vcs.Closed:
			d.refuse(s, PullClosed)
			failed := s.FailedCheck
			d.abandon(s)
			// Closing and reopening does not deal with a failure.
			s.Basis, s.PausedAt, s.FailedCheck = "", "", failed
		case !d.pull.Workable():
			d.suspend(s)
		default:
			d.expire(s)
			d.noteHead(s)
		}
	}
	d.followUpstream()
	d.reindex()
}

// suspend holds a stack back while its pull request cannot be read.
func (d *decision) suspend(s *store.Stack) {
	if dueAfterMerge(d.pull, s) {
		d.withdraw(s)
	} else {
		d.refuse(s, PullUnplannable)
	}
	if s.Phase == store.Planning && s.Head != d.pull.Head {
		d.reset(s)
		s.Basis = ""
	}
}

// basis names all that a plan depends on besides the state.
func (d *decision) basis(s *store.Stack) string {
	basis := s.Inputs + " " + d.pull.BaseBranch + " " + strconv.FormatBool(s.Removed) + " " + strconv.FormatBool(d.moved(s)) + " " + s.Error + checks(s.Rules)
	// Another pool has other credentials, and only the pool that made a plan may apply it.
	basis += " " + strconv.Quote(s.Guards.Pool)
	if s.Excluded != (stack.Exclusion{}) {
		// It can come from a dependent's config, or from the server's environment.
		basis += fmt.Sprint(s.Excluded)
	}
	if d.pull.Fork && d.pull.State == vcs.Open {
		// Each head of a fork needs a writer's own plan command.
		basis += " " + d.pull.Head
	}
	return basis
}

// expire voids a plan whose inputs have changed, and lets a push retry what
// had failed or been stopped.
func (d *decision) expire(s *store.Stack) {
	p := d.pull
	pushed := s.Head != p.Head
	stuck := s.Phase == store.Idle || s.Phase == store.PlanFailed || s.Phase == store.ApplyFailed
	// "No changes" holds no lock, so another pull request may have applied since.
	overtaken := s.Phase == store.NoChanges &&
		slices.ContainsFunc(d.locksOf(s), func(lock locks.Lock) bool { return lock.ChangedAt.After(s.AsOf) })
	s.Head = p.Head
	if s.Basis == d.basis(s) && (!pushed || !stuck) && !overtaken || s.Phase == store.ResourcesKept && s.Removed {
		// A draft may have become ready.
		s.PlanDue = s.PlanDue || s.Phase == store.Idle && WhyNoAutoplan(p, s) == nil
		return
	}
	regenerated := s.ApplyRequest != nil && !pushed && p.Source.Prepared && !p.Source.PreparedAfter.Before(s.ApplyRequest.Since)
	switch {
	case dueAfterMerge(p, s):
	case regenerated:
		d.refuse(s, GeneratedChanged)
		// With hooks that never write the same files twice, applying by itself would go on for ever.
		s.OnRequest = s.OnRequest || s.Rules.ApplyOn == stack.OnApproval && !s.Rules.RequireApproved && len(s.Rules.Approvers) == 0
	default:
		d.refuse(s, InputsChanged)
	}
	if pushed && s.AskedAt != p.Head {
		s.Flags, s.AskedBy, s.Named = stack.Flags{}, "", false
	}
	if s.Basis != d.basis(s) {
		s.FailedApply, s.OnRequest = "", s.OnRequest && !pushed
	}
	d.reset(s)
	s.Basis = d.basis(s)
	s.PlanDue = WhyNoAutoplan(p, s) == nil
}

// reset stops a stack's queued or planning run and drops its plan.
func (d *decision) reset(s *store.Stack) {
	d.withdraw(s)
	if s.Phase == store.Planning {
		d.stopRun(s.Run)
	}
	if s.Plan != nil {
		d.dropRun(s.Plan.Run)
	}
	s.Reset()
}

// abandon resets a stack and lets its locks go.
func (d *decision) abandon(s *store.Stack) {
	d.reset(s)
	s.PlanDue, s.MayHaveChanges, s.ApplyRequest, s.AppliedStates, s.JobsIncomplete = false, false, nil, nil, false
	s.Flags, s.AskedAt, s.AskedBy, s.Named, s.FailedApply = stack.Flags{}, "", "", false, ""
	s.FailedCheck = nil
}

// fresh reports whether the commits were read for this very decision.
func (d *decision) fresh() bool { return d.Facts != nil && d.Facts.Report != nil }

func (d *decision) automerge() {
	p := d.pull
	due := p.Policy.Automerge && p.State == vcs.Open && p.Workable() && !p.Draft && p.AppliedHead == p.Head &&
		len(p.Unexplained) == 0 && !awaitsPreparation(p) &&
		!slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return !s.Settled() || s.AfterHooks != "" })
	switch {
	case !due && d.outbox.Merge != "":
		d.outbox.Merge, p.MergeAsked = "", ""
	case due && p.MergeAsked != p.Head:
		d.outbox.Merge, p.MergeAsked = p.Head, p.Head
	}
}
