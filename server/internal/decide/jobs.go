package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
)

// jobRecords returns what a plan has to know of a state's ledger.
func (d *decision) jobRecords(state stack.StateID) []stack.JobRecord {
	last := store.LastRuns(d.tx.Ledger(state))
	var records []stack.JobRecord
	for _, address := range slices.Sorted(maps.Keys(last)) {
		records = append(records, last[address].JobRecord)
	}
	return records
}

// jobsAfter names the runs that a plan's jobs would follow. With them in its
// fingerprint, leave to run a job lapses when another pull request runs it.
func (d *decision) jobsAfter(s *store.Stack, plan *runspec.PlanResult) []string {
	var runs []string
	last := store.LastRuns(d.tx.Ledger(s.State))
	for _, job := range plan.Jobs {
		if job.Action == stack.JobRun {
			runs = append(runs, job.Address+" "+last[job.Address].Run)
		}
	}
	return runs
}

// recordJobStarts enters an apply's jobs before any can begin, so that no crash
// can leave a job that ran off the record.
func (d *decision) recordJobStarts(s *store.Stack, apply store.Run) {
	plan, found := d.tx.Run(apply.Spec.PlanID)
	if !found || plan.Result == nil || plan.Result.Plan == nil {
		return
	}
	by := apply.By
	if plan.Spec.Flags.Jobs {
		by = cmp.Or(plan.By, by)
	}
	for _, job := range plan.Result.Plan.Jobs {
		if job.Action == stack.JobRun {
			d.tx.PutJobRun(store.JobRun{
				JobRecord: stack.JobRecord{Address: job.Address, Gated: job.Gated, Outcome: stack.JobRunning},
				State:     apply.Spec.State, Stack: s.Name, Commit: apply.Spec.Source.Commit, Pull: d.Pull,
				By: by, Run: apply.Spec.ID, At: d.Now,
			})
		}
	}
}

// recordJobEnds returns the entries that it has completed.
func (d *decision) recordJobEnds(apply store.Run) []store.JobRun {
	result := apply.Result
	ledger := d.tx.Ledger(apply.Spec.State)
	var ended []store.JobRun
	for i := range ledger {
		if entry := &ledger[i]; entry.Run == apply.Spec.ID {
			entry.Outcome = jobOutcome(*result, entry.Address)
			d.tx.PutJobRun(*entry)
			ended = append(ended, *entry)
		}
	}
	last := store.LastRuns(ledger)
	for _, address := range result.RemovedJobs {
		if entry, known := last[address]; known && result.Outcome != runspec.Interrupted {
			entry.Removed = true
			d.tx.PutJobRun(entry)
		}
	}
	return ended
}

func jobOutcome(result runspec.Result, address string) stack.JobOutcome {
	at := slices.IndexFunc(result.Jobs, func(job stack.JobRecord) bool { return job.Address == address })
	switch {
	case at >= 0:
		return result.Jobs[at].Outcome
	case result.Outcome == runspec.Interrupted:
		return stack.JobInterrupted
	}
	return stack.JobNotStarted
}

// dropCleanUp lets a plan that only cleans jobs up count as no changes, so that
// it holds no lock and keeps nothing waiting. An apply makes it again.
func (d *decision) dropCleanUp(s *store.Stack) {
	if s.Phase != store.Planned || !s.Plan.OnlyCleanUp || s.ApplyRequest != nil {
		return
	}
	fingerprint := s.Plan.Fingerprint
	d.reset(s)
	s.FindNoChanges()
	s.FailedApply, s.CleanUp = "", fingerprint
}

// mayCleanUp reports whether an apply comment could remove a settled stack's finished jobs.
func mayCleanUp(p *store.Pull, s *store.Stack) bool {
	return s.CleanUp != "" && s.Settled() && !s.Done && s.Rules.ApplyOn != stack.OnMerge && MayLock(p)
}
