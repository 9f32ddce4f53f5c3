package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
)

// interrupt blocks a state, for this pull request and all others, until it is recovered.
func (d *decision) interrupt(s *store.Stack, apply store.Run) {
	s.Interrupt()
	d.locks.Interrupt(apply.Spec.ID)
	d.locks.InterruptOutputs(s.Announced)
	d.conclude(s, ApplyInterrupted, RecoveryOf(s))
	d.countFailure(s)
}

func (d *decision) recover(s *store.Stack, cmd Command) (Result, Reason) {
	switch {
	case s.BlockerInterrupted:
		return NotRecovered, LockOf(s)
	case s.Phase != store.Interrupted:
		return NothingToDo, NotInterrupted
	case s.Recovering:
		return AlreadyRecovering, nil
	}
	var unmet All
	for _, list := range missingApprovers(s, []store.Person{cmd.By}) {
		unmet = append(unmet, NeedsRecoverer(list))
	}
	if len(unmet) > 0 {
		return NotRecovered, unmet
	}
	apply, _ := d.tx.Run(s.Run)
	spec := apply.Spec
	spec.Op, spec.ApplyID, spec.AsIs = runspec.Recover, s.Run, cmd.AsIs
	s.Recovery, s.Recovering = d.addRun(spec, cmd.By.User), true
	return answersItself, nil
}

func (d *decision) recoveryEnded(s *store.Stack, run store.Run) {
	s.Recovering = false
	d.auditEnd(s, run)
	d.dropRun(run.Spec.ID)
	done := run.Result.Recovery
	if run.Result.Outcome != runspec.Succeeded || done == nil {
		failure := Outcome{Stack: s.Name, Result: NotRecovered, Reason: RecoveryError{Error: run.Result.Error, Run: run.Spec.ID}}
		d.reply(Report{Verb: command.Recover, Outcomes: []Outcome{failure}})
		return
	}
	d.locks.AddOrphans(run.Spec.State, done.Orphans)
	d.endApply(s)
	d.dropRun(s.Run)
	s.Recover()
	d.reset(s)
	s.PlanDue, s.OnRequest = true, true
	s.AskedAt, s.AskedBy, s.PausedAt = d.pull.Head, run.By, ""
	d.reply(Recovered{Stack: s.Name, Run: run})
}

func doubtedAddresses(orphans []stack.Orphan) []string {
	var addresses []string
	for _, orphan := range orphans {
		addresses = append(addresses, orphan.Addresses...)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
