package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
)

// refuseStalled ends the wishes that would wait for ever, so that a failure
// skips its dependents and the later waves, and nothing else.
func (d *decision) refuseStalled() {
	o := newOrder(d.pull)
	reasons := map[*store.Stack]comment.Markdown{}
	for _, s := range d.pull.Stacks {
		if s.Intent == nil {
			continue
		}
		if stalled := o.stalled(s); len(stalled) > 0 {
			reasons[s] = comment.Format("%s; comment `apply` once that is done", aheadHint(stalled))
		}
	}
	for _, s := range d.pull.Stacks {
		if reasons[s] != "" {
			d.refuse(s, reasons[s])
			s.OnRequest = s.OnRequest || d.pull.Source.Merged
		}
	}
}

func aheadHint(ahead []*store.Stack) comment.Markdown {
	return comment.Format("%s must be applied first", comment.CodeList(namesOf(ahead), 3))
}

// crowded reports whether a stack has to wait for a run of another: one on the
// same state, in the same loop of dependencies, or that fills its rollout.
func (d *decision) crowded(s *store.Stack) bool {
	applying := func(other *store.Stack) bool {
		return other.Phase == store.ApplyQueued || other.Phase == store.Applying
	}
	inRollout := count(d.pull, func(other *store.Stack) bool { return applying(other) && other.Rollout.Group == s.Rollout.Group })
	return d.stateInUse(s) || s.Rollout.MaxParallel > 0 && inRollout >= s.Rollout.MaxParallel ||
		slices.ContainsFunc(d.pull.Stacks, func(other *store.Stack) bool { return applying(other) && inOneLoop(s, other) })
}

// stateInUse reports whether another of the pull request's stacks has a run on this one's state.
func (d *decision) stateInUse(s *store.Stack) bool {
	return slices.ContainsFunc(d.pull.Stacks, func(other *store.Stack) bool {
		return other != s && running(other) && (other.State == s.State || slices.Contains(s.Aliases, other.State) || slices.Contains(other.Aliases, s.State))
	})
}

// countFailure stops a rollout that has had too many failures since it began.
func (d *decision) countFailure(failed *store.Stack) {
	failed.FailedAt = d.Now
	limit, group := failed.Rollout.StopAfterFailures, failed.Rollout.Group
	if limit == 0 {
		return
	}
	for _, s := range d.pull.Stacks {
		if s.Rollout.Group != group || s.Intent == nil {
			continue
		}
		failures := count(d.pull, func(other *store.Stack) bool {
			return other.Rollout.Group == group && !other.FailedAt.Before(s.Intent.Since)
		})
		if failures >= limit {
			d.refuse(s, comment.Format("the rollout stopped after %s; `apply` continues it", comment.Count(limit, "failure")))
			s.OnRequest = true
		}
	}
}
