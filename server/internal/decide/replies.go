package decide

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
)

// Bounds that keep a reply short, and far below any forge's limit.
const (
	namesPerLine  = 10
	linesPerReply = 10
)

func (d *decision) reply(body comment.Markdown) {
	if d.needsConversion(string(body)) {
		body += "\n\n" + conversionHint
	}
	d.outbox.Replies = append(d.outbox.Replies, store.Reply{ID: d.newID(), Body: string(body)})
}

// MergeRefused is the reply for an automerge of head that did not happen.
func MergeRefused(head string, headMoved bool, cause string) store.Reply {
	why := comment.Format("the forge refused: %s. Merge it by hand", sentence(cause))
	if headMoved {
		why = "newer commits have been pushed. They are merged after an apply of their own, or by hand"
	}
	return store.Reply{ID: "merge " + head, Body: string(comment.Format("**Did not merge** %s: %s.", shortCommit(head), why))}
}

func outcome(s *store.Stack, verb, detail comment.Markdown) store.Outcome {
	return store.Outcome{Stack: s.Name, Verb: string(verb), Detail: string(detail)}
}

// expectOutcome makes sure that an apply which no comment asked for is reported too.
func (d *decision) expectOutcome(s *store.Stack) {
	p := d.pull
	if slices.ContainsFunc(p.Requests, func(r store.Request) bool { return r.Apply && slices.Contains(r.Pending, s.Name) }) {
		return
	}
	at := slices.IndexFunc(p.Requests, func(r store.Request) bool { return r.Automatic })
	if at < 0 {
		at, p.Requests = len(p.Requests), append(p.Requests, store.Request{Apply: true, Automatic: true})
	}
	p.Requests[at].Pending = append(p.Requests[at].Pending, s.Name)
}

// conclude notes what came of the wish to apply a stack.
func (d *decision) conclude(s *store.Stack, verb, detail comment.Markdown) {
	for i := range d.pull.Requests {
		request := &d.pull.Requests[i]
		if at := slices.Index(request.Pending, s.Name); request.Apply && at >= 0 {
			request.Pending = slices.Delete(request.Pending, at, at+1)
			request.Outcomes = append(request.Outcomes, outcome(s, verb, detail))
		}
	}
}

// answerRequests replies to each request whose stacks have all come to rest.
func (d *decision) answerRequests() {
	p := d.pull
	var open []store.Request
	o := newOrder(p)
	for _, request := range p.Requests {
		var pending []string
		for _, name := range request.Pending {
			s := o.stacks[name]
			switch {
			case s == nil:
				request.Outcomes = append(request.Outcomes, store.Outcome{Stack: name, Verb: "Dropped", Detail: "it is no longer affected"})
			case request.Apply && (s.Intent != nil || s.Phase == store.Applying),
				request.Apply && len(s.WaitsFor) > 0 && workable(p) && o.moving(s),
				d.planComing(s):
				pending = append(pending, name)
			case request.Apply:
				request.Outcomes = append(request.Outcomes, d.waitOutcome(s))
			default:
				request.Outcomes = append(request.Outcomes, d.withUnmatchedJobs(s, d.planOutcome(s)))
			}
		}
		// A reply that asks for a new plan to be reviewed comes with that plan.
		early := slices.ContainsFunc(request.Outcomes, func(said store.Outcome) bool {
			s := o.stacks[said.Stack]
			return s != nil && s.Intent == nil && d.planComing(s) && (said.Verb == string(notApplied) || said.Verb == string(failedToApply))
		})
		if request.Pending = pending; len(pending) > 0 || early {
			open = append(open, request)
		} else {
			d.reply(report(request.Outcomes))
		}
	}
	p.Requests = open
}

func (w words) planComing(s *store.Stack) bool {
	return s.Phase == store.Planning || s.PlanDue && workable(w.pull)
}

// waitOutcome is for a stack that had no plan to apply while it waited for its upstream.
func (w words) waitOutcome(s *store.Stack) store.Outcome {
	switch {
	case len(s.WaitsFor) > 0:
		return outcome(s, notApplied, waitHint(s))
	case settled(s):
		return outcome(s, "Had nothing to apply for", "")
	case hasPlan(s):
		return outcome(s, "Planned", "it has the new outputs now. Review the plan, then comment `apply`")
	}
	return w.planOutcome(s)
}

func (w words) planOutcome(s *store.Stack) store.Outcome {
	switch {
	case len(s.WaitsFor) > 0 && !hasPlan(s):
		return outcome(s, "Put off", waitHint(s))
	case s.Phase == store.PlanFailed:
		return outcome(s, "Failed to plan", sentence(s.Failure))
	case s.CleanUp != "":
		return outcome(s, "Planned", "no changes but the clean-up of finished jobs")
	case s.Phase == store.NoChanges:
		return outcome(s, "Planned", "no changes")
	case s.Phase == store.LeftOut:
		return outcome(s, "Left out", leftOutHint(s))
	case s.Phase == store.Orphaned:
		return outcome(s, "Checked", w.removalHint(s))
	case s.Plan == nil || s.Phase == store.Interrupted:
		return outcome(s, notPlanned, "it was stopped first; the plan comment has its state")
	case s.Blocker != nil && mayLock(w.pull):
		return outcome(s, "Planned a preview of", w.lockHint(s))
	}
	return outcome(s, "Planned", "the changes are in the plan comment")
}

// report words outcomes, a line for all stacks that fared alike.
func report(outcomes []store.Outcome) comment.Markdown {
	var lines []comment.Markdown
	for _, group := range groupByFate(outcomes) {
		slices.Sort(group.names)
		line := comment.Format("**%s** %s", comment.Markdown(group.Verb), comment.CodeList(group.names, namesPerLine))
		if group.Detail != "" {
			line = comment.Format("%s: %s", line, group.detail())
		}
		lines = append(lines, line+".")
	}
	return comment.Join(capLines(lines), "\n\n")
}

type fate struct {
	store.Outcome
	names []string
}

// detail fits words about one stack to the group. A later "it" then refers to "each".
func (f fate) detail() comment.Markdown {
	if len(f.names) > 1 {
		if rest, found := strings.CutPrefix(f.Detail, "it "); found {
			return comment.Markdown("each " + rest)
		}
		if rest, found := strings.CutPrefix(f.Detail, "its "); found {
			return comment.Markdown("each one's " + rest)
		}
	}
	return comment.Markdown(f.Detail)
}

func groupByFate(outcomes []store.Outcome) []fate {
	var groups []fate
	places := map[store.Outcome]int{}
	for _, o := range outcomes {
		shared := store.Outcome{Verb: o.Verb, Detail: o.Detail}
		if _, seen := places[shared]; !seen {
			places[shared], groups = len(groups), append(groups, fate{Outcome: shared})
		}
		groups[places[shared]].names = append(groups[places[shared]].names, o.Stack)
	}
	return groups
}

func capLines(lines []comment.Markdown) []comment.Markdown {
	if len(lines) <= linesPerReply {
		return lines
	}
	return append(lines[:linesPerReply:linesPerReply],
		comment.Format("And %s; the table of stacks has each one's state.", comment.Count(len(lines)-linesPerReply, "more case")))
}
