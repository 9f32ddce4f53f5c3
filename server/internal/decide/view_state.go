package decide

import (
	"strconv"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

func (w words) state(s *store.Stack) (comment.State, comment.Markdown) {
	p := w.pull
	switch {
	case s.FailedApply != "" && s.Intent == nil && hasPlan(s):
		return comment.ApplyFailed, "the plan shows what is left"
	case s.FailedApply != "" && s.Intent == nil:
		return comment.ApplyFailed, ""
	case s.OwesJobs && inPhase(store.NoChanges, store.Applied)(s):
		return comment.ApplyFailed, "its jobs did not all finish"
	case s.FailedCheck != nil && inPhase(store.NoChanges, store.Applied)(s) && !s.PlanDue:
		return comment.Applied, "a check after the apply failed"
	case len(s.WaitsFor) > 0 && !running(s) && !inApply(s) && (s.Phase != store.Idle || s.Dormant || s.Intent != nil):
		return comment.Waiting, comment.Format("waits for %s", comment.CodeList(s.WaitsFor, 3))
	}
	switch s.Phase {
	case store.Planning:
		return comment.Planning, w.lockNote(s)
	case store.PlanFailed:
		return comment.PlanFailed, ""
	case store.NoChanges:
		return comment.NoChanges, ""
	case store.Planned:
		return w.plannedState(s)
	case store.ApplyQueued:
		return comment.Applying, "queued"
	case store.Applying:
		return comment.Applying, ""
	case store.Applied:
		return comment.Applied, ""
	case store.ApplyFailed:
		return comment.ApplyFailed, ""
	case store.Interrupted:
		if s.Recovering {
			return comment.Interrupted, "recovering"
		}
		return comment.Interrupted, ""
	case store.LeftOut:
		return comment.LeftOut, "excluded by its Terragrunt config"
	case store.Orphaned:
		return comment.Removed, ""
	case store.Left:
		return comment.Removed, "its resources are left"
	case store.Superseded:
		return comment.Superseded, comment.Format("by %s", w.pullRef(*s.Successor))
	case store.GivenUp:
		return comment.NotPlanned, "unlocked"
	case store.Idle:
	}
	switch {
	case s.PlanDue:
		return comment.Planning, w.lockNote(s)
	case p.State == vcs.Closed || s.Done:
		return comment.NotPlanned, ""
	}
	return comment.NotPlanned, whyNoAutoplan(p, s)
}

func (w words) plannedState(s *store.Stack) (comment.State, comment.Markdown) {
	switch {
	case !mayLock(w.pull):
		return comment.Preview, ""
	case len(s.Plan.Mocked) > 0:
		return comment.Preview, "from mock outputs"
	case s.Blocker != nil:
		return comment.Waiting, w.lockNote(s)
	case s.Intent != nil && w.freeze.Holds():
		return comment.Waiting, "applies are frozen"
	case s.Intent != nil:
		return comment.Applying, "queued"
	case len(w.blocking(s)) > 0:
		return comment.Planned, "fails a policy"
	case s.Plan.Flags.Partial():
		return comment.Planned, "in part"
	case appliesOnMerge(w.pull, s):
		return comment.Planned, "applies on merge"
	}
	return comment.Planned, ""
}

func (w words) lockNote(s *store.Stack) comment.Markdown {
	switch {
	case s.Blocker == nil || !mayLock(w.pull):
		return ""
	case s.BlockerInterrupted:
		return comment.Format("blocked by an interrupted apply of %s", w.pullRef(*s.Blocker))
	case s.Place == 0:
		return comment.Format("locked by %s", w.pullRef(*s.Blocker))
	}
	return comment.Format("locked by %s, number %s in the queue", w.pullRef(*s.Blocker), comment.Markdown(strconv.Itoa(s.Place)))
}
