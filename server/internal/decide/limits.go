package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// Limits bound the work that one pull request or user can ask for. Zero lifts one.
type Limits struct {
	Stacks            int
	CommandsPerMinute int
}

func (l Limits) tooMany(stacks int) bool { return l.Stacks > 0 && stacks > l.Stacks }

// refuseOversized turns a report of too many stacks into a Problem, so that none
// of them is planned or locked, and none passes for applied.
func (d *decision) refuseOversized() {
	if d.Facts.Report == nil {
		// After a merge, only a new count can show that no stack was left out.
		d.pull.Oversized = d.pull.Oversized && d.Facts.Pull.State == vcs.Merged
		return
	}
	affected := len(slices.DeleteFunc(d.knownStacks(), func(s impact.Stack) bool { return len(s.Because) == 0 }))
	if d.pull.Oversized = d.Limits.tooMany(affected); !d.pull.Oversized {
		return
	}
	next := "Split it into smaller ones, or ask Sluice's operator to raise --max-stacks."
	if d.Facts.Pull.State == vcs.Merged {
		next = "It is merged, so its changes wait unapplied. Ask Sluice's operator to raise --max-stacks, or comment unlock to give them up."
	}
	facts := *d.Facts
	facts.Report, facts.Source, facts.Review = nil, store.Source{}, nil
	facts.Problem = fmt.Sprintf("This pull request affects %s, and the limit is %d, so none is planned.\n%s", stacks(affected), d.Limits.Stacks, next)
	d.Facts = &facts
}

// refuseAdding gives the reply to a command that would add too many stacks, or "".
func (d *decision) refuseAdding(added []*store.Stack) comment.Markdown {
	all := len(d.pull.Stacks) + len(slices.Compact(slices.Sorted(slices.Values(namesOf(added)))))
	if len(added) == 0 || !d.Limits.tooMany(all) {
		return ""
	}
	return comment.Format("That would give this pull request %s, and the limit is %s, so nothing was done. "+
		"Name fewer, or ask Sluice's operator to raise `--max-stacks`.", comment.Count(all, "stack"), comment.Count(d.Limits.Stacks, "stack"))
}

// count goes by the time of arrival, so that commands which have piled up during
// an outage do not count as one burst. It gives the minute's end if it is used up.
func (l Limits) count(tally store.Tally, arrived time.Time) (_ store.Tally, barredUntil time.Time) {
	end := tally.Since.Add(time.Minute)
	switch {
	case l.CommandsPerMinute == 0 || arrived.Before(tally.Since.Add(-time.Minute)):
	case !arrived.Before(end):
		tally = store.Tally{Since: arrived.Truncate(time.Second), Commands: 1}
	case tally.Commands < l.CommandsPerMinute:
		tally.Commands++
	default:
		return tally, end
	}
	return tally, time.Time{}
}

// BarredUntil gives the value for an order's field of that name, before anything is read from the forge.
func (l Limits) BarredUntil(order Order, stored *store.Pull, tally store.Tally) time.Time {
	if stopsWork(order, stored) {
		return time.Time{}
	}
	_, until := l.count(tally, order.Made.Local)
	return until
}

func stopsWork(order Order, p *store.Pull) bool {
	return order.Command.Verb == command.Cancel &&
		slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return running(s) || s.PlanDue || s.Recovering || s.Intent != nil })
}

// admit counts a command, and refuses one above the rate. One reply on a pull
// request answers all that the user says there in the rest of that minute.
func (d *decision) admit(order Order) bool {
	p, host, user, until := d.pull, d.Pull.Repo.Host, order.By.User, order.BarredUntil
	if until.IsZero() && d.Limits.CommandsPerMinute > 0 {
		var tally store.Tally
		tally, until = d.Limits.count(d.tx.Tally(host, user), order.Made.Local)
		d.tx.PutTally(host, user, tally)
	}
	if until.IsZero() || order.Writes && stopsWork(order, p) {
		return true
	}
	d.answer = fmt.Sprintf("refused: %s has given too many commands", user)
	if slices.ContainsFunc(p.Bars, func(bar store.Bar) bool { return bar.User == user && bar.Until.Equal(until) }) {
		return false
	}
	p.Bars = append(slices.DeleteFunc(p.Bars, func(bar store.Bar) bool { return bar.User == user }), store.Bar{User: user, Until: until})
	d.reply(comment.Format("%s has given more than %s in a minute, so the last one was not carried out. "+
		"Nor is any other before %s, except a `cancel` of work under way, and this is the only reply to them. "+
		"Comment again after that. One command can name many stacks, as in `plan -p a -p b`.",
		comment.Code(user), comment.Count(d.Limits.CommandsPerMinute, "command"), comment.Markdown(until.UTC().Format("15:04:05 MST"))))
	return false
}
