package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// ConcernKind is what keeps a stack from getting on.
type ConcernKind string

// The kinds. All but Waiting need a person.
const (
	Interrupted     ConcernKind = "interrupted"
	ApplyFailed     ConcernKind = "apply-failed"
	MergedUnapplied ConcernKind = "merged-unapplied"
	PlanFailed      ConcernKind = "plan-failed"
	Waiting         ConcernKind = "waiting"
)

// Concern is a stack, or a whole pull request, that does not get on.
type Concern struct {
	Kind       ConcernKind
	Stack, Run string
	Detail     comment.Markdown
	Since      time.Time
}

// Concerns lists what an operator should know of a pull request.
func Concerns(tx store.Tx, p *store.Pull, style Style) []Concern {
	w := newWords(tx, p, style)
	var all []Concern
	if p.Problem != "" && p.State != vcs.Closed {
		all = append(all, Concern{Kind: PlanFailed, Detail: sentence(p.Problem), Since: p.HeadSeen})
	}
	for _, s := range p.Stacks {
		c := Concern{Stack: s.Name, Run: s.Run, Since: s.AsOf}
		switch state, note := w.state(s); {
		case state == comment.Interrupted:
			c.Kind, c.Detail, c.Since = Interrupted, w.recoverHint(s), s.FailedAt
		case s.Done || p.State == vcs.Closed:
			continue
		case state == comment.ApplyFailed:
			c.Kind, c.Run, c.Since = ApplyFailed, cmp.Or(s.FailedApply, s.Run), s.FailedAt
			failed, _ := tx.Run(c.Run)
			if c.Detail = cmp.Or(note, "it was cancelled"); failed.Result != nil && failed.Result.Error != "" {
				c.Detail = sentence(failed.Result.Error)
			}
		case s.FailedCheck != nil:
			c.Kind, c.Run, c.Detail, c.Since = ApplyFailed, s.FailedCheck.Run, failedCheckHint(s), s.FailedAt
		case state == comment.PlanFailed:
			c.Kind, c.Detail = PlanFailed, sentence(s.Failure)
		case state == comment.Waiting:
			c.Kind, c.Detail = Waiting, note
		case p.State == vcs.Merged && (state == comment.Planned || s.Phase == store.Orphaned):
			c.Kind, c.Detail, c.Since = MergedUnapplied, "its merged changes are not applied", p.MergedAt
		default:
			continue
		}
		all = append(all, c)
	}
	return all
}

// Settled counts the stacks that are applied or have no changes.
func Settled(p *store.Pull) int { return count(p, settled) }

// InOrder gives a pull request's stacks, each after those that it depends on.
func InOrder(p *store.Pull) []*store.Stack {
	stacks, depths := newOrder(p).stacks, map[*store.Stack]int{}
	var depth func(s *store.Stack) int
	depth = func(s *store.Stack) int {
		if known, visited := depths[s]; visited {
			return known
		}
		depths[s] = 0 // A circle ends here.
		deepest := 0
		for _, name := range s.After {
			if upstream := stacks[name]; upstream != nil {
				deepest = max(deepest, depth(upstream)+1)
			}
		}
		depths[s] = deepest
		return deepest
	}
	return slices.SortedStableFunc(slices.Values(p.Stacks), func(a, b *store.Stack) int {
		return cmp.Or(cmp.Compare(depth(a), depth(b)), cmp.Compare(a.Rollout.Wave, b.Rollout.Wave))
	})
}
