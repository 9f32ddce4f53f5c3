package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

const notRecovered comment.Markdown = "Did not recover"

// interrupt blocks a state, for this pull request and all others, until it is recovered.
func (d *decision) interrupt(s *store.Stack, apply store.Run) {
	s.Phase, s.PlanDue, s.Recovery = store.Interrupted, false, ""
	for _, lock := range d.locksUnder(apply.Spec.ID) {
		lock.Interrupted = true
		d.putLock(lock)
	}
	d.changeAnnounced(s, d.tellWatchers)
	d.conclude(s, "Was interrupted while applying", d.recoverHint(s))
	d.countFailure(s)
}

func (d *decision) recover(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	switch {
	case s.BlockerInterrupted:
		return notRecovered, d.lockHint(s)
	case s.Phase != store.Interrupted:
		return nothingToDo, "no apply was interrupted"
	case s.Recovering:
		return "Is already recovering", ""
	}
	if unmet := missingApprovers(s, []store.Person{order.By}, "`recover` has to come from %s"); len(unmet) > 0 {
		return notRecovered, comment.Join(unmet, "; ")
	}
	apply, _ := d.tx.Run(s.Run)
	spec := apply.Spec
	spec.Op, spec.ApplyID, spec.AsIs = runspec.Recover, s.Run, order.Command.AsIs
	s.Recovery, s.Recovering = d.addRun(spec, order.By.User), true
	return answersItself, ""
}

func (d *decision) recoveryEnded(s *store.Stack, run store.Run) {
	s.Recovering = false
	d.auditEnd(s, run)
	d.dropRun(run.Spec.ID)
	done := run.Result.Recovery
	if run.Result.Outcome != runspec.Succeeded || done == nil {
		d.reply(report([]store.Outcome{outcome(s, notRecovered, comment.Format("%s. It stays blocked (%s)",
			sentence(run.Result.Error), comment.Link("log", d.runURL(run.Spec.ID))))}))
		return
	}
	d.noteOrphans(run, done.Orphans)
	d.endApply(s)
	d.dropRun(s.Run)
	d.reset(s)
	s.Recovery, s.PlanDue, s.OnRequest = "", true, true
	s.AskedAt, s.AskedBy, s.PausedAt = d.pull.Head, run.By, ""
	d.reply(d.recoveryReport(s, run))
}

// noteOrphans keeps a state's possible orphans in view until a whole apply has succeeded.
func (d *decision) noteOrphans(run store.Run, found []stack.Orphan) {
	lock := d.tx.Lock(run.Spec.State)
	if run.Spec.Op == runspec.Apply && run.Result.Outcome == runspec.Succeeded && !run.Spec.Flags.Partial() {
		lock.Orphans = nil
	}
	lock.Orphans = append(lock.Orphans, found...)
	d.tx.PutLock(lock)
}

func (w words) recoveryReport(s *store.Stack, run store.Run) comment.Markdown {
	done := run.Result.Recovery
	var did []comment.Markdown
	add := func(happened bool, what comment.Markdown) {
		if happened {
			did = append(did, what)
		}
	}
	add(run.Spec.AsIs, "left the state and the backend's lock as they are")
	add(done.Unlocked, "released the backend's lock")
	add(done.PushedErrored, "pushed the state that the backend had refused")
	add(len(done.Restored) > 0, comment.Format("wrote %s into the state", comment.Count(len(done.Restored), "finished change")))
	add(len(done.Tainted) > 0, comment.Format("marked %s as tainted", comment.Count(len(done.Tainted), "half-made object")))
	add(!run.Spec.AsIs && !done.PushedErrored && len(done.Restored) == 0, "had nothing to add to the state")

	next := comment.Markdown("A plan of what is left follows, and needs an `apply` comment.")
	if w.pull.State == vcs.Closed {
		next = "This pull request is closed, so the stack's next plan will undo what it applied."
	}
	parts := []comment.Markdown{comment.Format("**Recovered** %s: %s (%s). %s",
		comment.Code(s.Name), comment.Join(did, ", "), comment.Link("log", w.runURL(run.Spec.ID)), next)}
	if done.Backup != "" {
		parts = append(parts, w.style.backupHint(done.Backup))
	}
	for _, warning := range run.Result.Warnings {
		parts = append(parts, comment.Text(warning))
	}
	if len(done.Orphans) > 0 {
		parts = append(parts, comment.Orphans(done.Orphans, w.pull.Policy.Summary))
	}
	return comment.Join(parts, "\n\n")
}

func (w words) recoverHint(s *store.Stack) comment.Markdown {
	const blocked = "its apply did not end in order, so its state may be incomplete and it stays locked"
	switch {
	case s.Recovering:
		return "it is being recovered"
	case s.Recovery != "":
		return comment.Format(blocked+". Deal with what stopped the recovery and comment %s, or repair the state yourself and comment %s",
			hint("recover", s), hint("recover --as-is", s))
	}
	return comment.Format(blocked+". Comment %s to repair it", hint("recover", s))
}

// showRecovery adds to a row how far an interrupted apply got, or what a recovery could not settle.
func (w words) showRecovery(tx store.Tx, row *comment.Row, s *store.Stack) {
	run, _ := tx.Run(s.Run)
	if s.Phase != store.Interrupted {
		if row.Orphans = tx.Lock(s.State).Orphans; s.Phase == store.Planned && run.Result != nil && run.Result.Plan != nil {
			row.CreatesOrphans = run.Result.Plan.CreatesDoubted
		}
		return
	}
	if failed, found := tx.Run(s.Recovery); found && failed.Result != nil && !s.Recovering {
		row.Error, row.URL = failed.Result.Error, w.runURL(s.Recovery)
	}
	if run.Result == nil || run.Result.Interruption == nil {
		return
	}
	got := run.Result.Interruption
	row.Progress = &comment.Progress{Finished: steps(got.Finished), InFlight: steps(got.InFlight), NotStarted: steps(got.NotStarted)}
	row.Orphans = got.Orphans
}

func steps(all []runspec.Step) []comment.Step {
	shown := make([]comment.Step, len(all))
	for i, step := range all {
		shown[i] = comment.Step(step)
	}
	return shown
}

func doubtedAddresses(orphans []stack.Orphan) []string {
	var addresses []string
	for _, orphan := range orphans {
		addresses = append(addresses, orphan.Addresses...)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
