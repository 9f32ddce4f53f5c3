package decide_test

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/vcs"
)

const migration = "job.migrate[0]"

// gatedJob is a job of stack a, as the executor would report it.
type gatedJob struct {
	runs    int
	inState bool
	// ends is how the next run ends.
	ends stack.JobOutcome
}

func (w *world) addJob() *gatedJob {
	j := &gatedJob{ends: stack.JobDone}
	w.oneShot = map[string]stack.OneShot{"a": {Variable: "jobs_enabled"}}
	w.amend = func(spec runspec.Spec, result *runspec.Result) {
		plan := result.Plan
		switch {
		case spec.Stack.Name != "a":
		case plan != nil && spec.Flags.Jobs:
			plan.Changes, plan.Diff = true, plan.Diff+" and the job"
			plan.Jobs = []stack.PlannedJob{{Address: migration, Gated: true, Action: stack.JobRun}}
		case plan != nil && j.inState && slices.Contains(spec.Jobs, stack.JobRecord{Address: migration, Gated: true, Outcome: stack.JobDone}):
			plan.Changes, plan.OnlyCleanUp, plan.Counts.CleanUp = true, !plan.Changes, 1
			plan.Jobs = []stack.PlannedJob{{Address: migration, Gated: true, Action: stack.JobCleanUp}}
		case spec.Op != runspec.Apply || result.Outcome == runspec.Cancelled:
		case !spec.Flags.Jobs:
			j.inState, result.RemovedJobs = false, []string{migration}
		case result.Outcome == runspec.Succeeded:
			j.runs, j.inState = j.runs+1, true
			result.Jobs = []stack.JobRecord{{Address: migration, Gated: true, Outcome: j.ends}}
			if j.ends != stack.JobDone {
				result.Outcome, result.Error = runspec.Failed, "the job failed"
			}
		}
	}
	return j
}

func (j *gatedJob) wantOneRun(w *world) {
	w.t.Helper()
	if j.runs != 1 {
		w.t.Fatalf("the job ran %d times", j.runs)
	}
}

func TestAJobRunsOnceAndItsCleanUpKeepsNothingWaiting(t *testing.T) {
	scenario(t, func(w *world) {
		job := w.addJob()
		p := w.open(nil)
		w.say(p, "author", "plan -p b --jobs", "**Did not plan** `b`: it has no one-shot jobs")
		w.say(p, "author", "plan -p * --jobs", "**Planned** `a`:")
		w.wantComment(p, "#### Jobs", "`job.migrate[0]` **will run**, as asked")
		w.say(p, "reviewer", "apply", "it needs an approval")
		w.review(p, "reviewer", true)
		w.say(p, "reviewer", "apply", "**Applied** `a`: 1 job ran")
		w.wantComment(p, "last ran on 2026-01-01 00:00 UTC in #1 at ", "asked for by `author`, and is on record as done")

		w.say(p, "author", "plan", "no changes but the clean-up")
		w.wantComment(p, "is **cleaned up** by the stack's next apply", "1 to clean up")
		w.wantStatuses(p, vcs.Success, vcs.Success)
		w.say(p, "author", "apply", "is older than this plan")
		w.wantStatuses(p, vcs.Success, vcs.Success)
		w.say(p, "reviewer", "apply", "**Applied** `a`")
		if job.wantOneRun(w); job.inState {
			t.Error("the job was not cleaned up")
		}
	})
}

func TestJobsPassOverTheStacksThatHaveNone(t *testing.T) {
	scenario(t, func(w *world) {
		w.addJob()
		both, other := w.open(map[string]int{"a": 1, "b": 1}), w.open(map[string]int{"c": 1})
		w.settle()
		w.say(both, "author", "plan --jobs", "**Planned** `a`:")
		w.say(both, "author", "plan -p b --jobs", "**Did not plan** `b`: it has no one-shot jobs")
		w.say(other, "author", "plan --jobs", "`c`: it has no one-shot jobs")
		w.wantStatuses(other, vcs.Success, vcs.Pending)
	})
}

func TestWhatFollowsAFailedJobDoesNotRunIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn, w.guards.RequireApproved = stack.OnApproval, false
		job := w.addJob()
		job.ends = stack.JobFailed
		p := w.open(nil)
		w.say(p, "author", "plan -p a --jobs", "**Failed to apply** `a`", "1 job did not finish. Comment `plan --jobs`")
		w.wantComment(p, "and **failed**")
		w.say(p, "author", "apply", "its jobs did not all finish")
		w.wantStatuses(p, vcs.Success, vcs.Failure)
		w.say(p, "author", "plan", "no changes")
		w.wantStatuses(p, vcs.Success, vcs.Success)
		job.wantOneRun(w)
		if last, _ := w.tx.Run(w.stored(p.id, "a").Run); len(last.Spec.Jobs) != 1 || last.Spec.Jobs[0].Outcome != stack.JobFailed {
			t.Errorf("the next plan was told %+v", last.Spec.Jobs)
		}
	})
}

func TestAnInterruptedJobIsNotDone(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.RequireApproved = false
		w.addJob()
		p := w.open(nil)
		w.say(p, "author", "plan -p a --jobs")
		apply := w.startApply(p)
		if ledger := w.tx.Ledger("a"); len(ledger) != 1 || ledger[0].Outcome != stack.JobRunning {
			t.Fatalf("before the apply began, the ledger held %+v", ledger)
		}
		w.step(apply, runspec.Interrupted)
		w.settle()
		w.wantComment(p, "and was **interrupted**")
	})
}

func TestTheReviewedJobsCarryOverToAMerge(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.ApplyOn, w.guards.Lock = stack.OnMerge, stack.LockOnApply
		job := w.addJob()
		p, later := w.open(map[string]int{"a": 1}), w.open(map[string]int{"a": 1})
		w.say(p, "author", "plan --jobs", "**Planned**")
		w.review(p, "reviewer", true)
		w.review(later, "reviewer", true)
		w.settle()
		w.setState(p, vcs.Merged)
		w.hear()
		later.edits["b"] = 1
		w.setState(later, vcs.Merged)
		later.before = p.before
		w.settle()
		job.wantOneRun(w)
	})
}

func TestLeaveToRunAJobLapsesWhenAnotherPullRequestRunsIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.guards.Lock = stack.LockOnApply
		job := w.addJob()
		first, second := w.open(nil), w.open(nil)
		for _, p := range []*forgePull{first, second} {
			w.say(p, "author", "plan -p a --jobs")
			w.review(p, "reviewer", true)
		}
		w.say(first, "author", "apply", "**Applied**")
		w.setState(first, vcs.Merged)
		w.say(second, "author", "apply", "a fresh plan differs")
		job.wantOneRun(w)
	})
}
