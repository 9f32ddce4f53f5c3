package decide

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
)

// jobs says what a stack's plan does with each job, and when that last ran.
func (w words) jobs(tx store.Tx, s *store.Stack, planned []stack.PlannedJob) []comment.Job {
	if s.OneShot.Empty() && len(planned) == 0 {
		return nil
	}
	last := store.LastRuns(tx.Ledger(s.State))
	pending := hasPlan(s) || s.Phase == store.NoChanges
	var jobs []comment.Job
	for _, job := range planned {
		run, ran := last[job.Address]
		if !pending && job.Action != stack.JobHold {
			continue
		}
		delete(last, job.Address)
		note := jobFate(s, job)
		if ran {
			note = comment.Format("%s. It %s", note, w.lastRun(run))
		} else if job.Action != stack.JobUnlisted && job.Cause != stack.JobIsNew {
			note += ". No run of it is on record"
		}
		jobs = append(jobs, comment.Job{Address: job.Address, Note: note, Runs: job.Action == stack.JobRun || job.Action == stack.JobUnlisted})
	}
	for _, address := range slices.Sorted(maps.Keys(last)) {
		if run := last[address]; !run.Removed || run.Gated {
			jobs = append(jobs, comment.Job{Address: address, Note: w.lastRun(run)})
		}
	}
	if len(jobs) == 0 && pending && s.OneShot.Variable != "" && !s.OneShot.Implied && !s.Flags.Destroy {
		jobs = append(jobs, comment.Job{Address: "var." + s.OneShot.Variable, Note: "is false, so no job runs. `plan --jobs` runs them"})
	}
	return jobs
}

func jobFate(s *store.Stack, job stack.PlannedJob) comment.Markdown {
	switch job.Action {
	case stack.JobRun:
		return "**will run**, " + map[stack.JobCause]comment.Markdown{
			stack.JobIsNew: "as it is new", stack.JobChanged: "as its configuration has changed", stack.JobAsked: "as asked",
		}[cmp.Or(job.Cause, stack.JobAsked)]
	case stack.JobHold:
		return "is **held**: it is gone, and is not created again"
	case stack.JobCleanUp:
		if s.Phase == store.NoChanges {
			return "is **cleaned up** by the stack's next apply, for which nothing waits"
		}
		return "is **cleaned up**"
	case stack.JobDestroy:
		return "is destroyed"
	case stack.JobUnlisted:
		return "has vanished and **will run again**. If it should run only once, list it under `one_shot` in `sluice.yaml`"
	default:
		return "is left as it is"
	}
}

func (w words) lastRun(run store.JobRun) comment.Markdown {
	when := comment.Format("%s in %s", comment.Markdown(run.At.UTC().Format("2006-01-02 15:04 UTC")), w.pullRef(run.Pull))
	if run.Pull.Repo == w.pull.ID.Repo || !w.pull.Policy.Summary {
		when = comment.Format("%s at %s", when, shortCommit(run.Commit))
		if run.By != "" {
			when = comment.Format("%s, asked for by %s", when, comment.Code(run.By))
		}
	}
	switch run.Outcome {
	case stack.JobDone:
		return comment.Format("last ran on %s, and is on record as done", when)
	case stack.JobRunning:
		return comment.Format("is part of the apply that began on %s", when)
	case stack.JobFailed:
		return comment.Format("last ran on %s, and **failed**", when)
	case stack.JobUnknown:
		return comment.Format("last ran on %s, and vanished before its end was seen, so its **result is unknown**", when)
	default:
		return comment.Format("last ran on %s, and was **interrupted**", when)
	}
}

func owedJobsHint(s *store.Stack) comment.Markdown {
	return comment.Format("its jobs did not all finish. Comment %s to run them again, or %s to go on without", hint("plan --jobs", s), hint("plan", s))
}

// jobsDetail words for a reply what came of an apply's jobs.
func jobsDetail(ended []store.JobRun) comment.Markdown {
	var parts []comment.Markdown
	add := func(format string, outcomes ...stack.JobOutcome) {
		n := 0
		for _, run := range ended {
			if slices.Contains(outcomes, run.Outcome) {
				n++
			}
		}
		if n > 0 {
			parts = append(parts, comment.Format(format, comment.Count(n, "job")))
		}
	}
	add("%s ran", stack.JobDone)
	add("%s did not finish", stack.JobFailed, stack.JobUnknown, stack.JobInterrupted)
	add("%s never started", stack.JobNotStarted)
	return comment.Join(parts, ", ")
}

// whatIsLeft gives the step after an apply that did not succeed, which is the
// usual one unless that would leave a job undone.
func whatIsLeft(ended []store.JobRun, usual comment.Markdown) comment.Markdown {
	switch {
	case slices.ContainsFunc(ended, undone):
		return comment.Format("%s. Comment `plan --jobs` to run the stack's jobs again", jobsDetail(ended))
	case len(ended) > 0:
		return comment.Format("%s; %s", jobsDetail(ended), usual)
	}
	return usual
}

// withUnmatchedJobs adds to a plan's reply the patterns that protect nothing.
func (d *decision) withUnmatchedJobs(s *store.Stack, said store.Outcome) store.Outcome {
	if len(s.OneShot.Resources) == 0 {
		return said
	}
	if run, _ := d.tx.Run(s.Run); run.Result != nil && run.Result.Plan != nil && len(run.Result.Plan.UnmatchedJobs) > 0 {
		said.Detail += string(comment.Format(". In `one_shot`, %s matches no resource", comment.CodeList(run.Result.Plan.UnmatchedJobs, 3)))
	}
	return said
}
