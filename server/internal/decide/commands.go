package decide

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

// obey acts on a comment once. Every path through it ends in a reply: now,
// through a Request, or for too many commands in one that stands for them all.
func (d *decision) obey(order Order) {
	p := d.pull
	if slices.Contains(p.Handled, order.CommentID) {
		return
	}
	p.Handled = append(p.Handled, order.CommentID)
	if !d.admit(order) {
		return
	}
	var begun []string
	defer func(replies int) { d.auditOrder(order, begun, d.outbox.Replies[replies:]) }(len(d.outbox.Replies))
	d.review()
	if answer := d.answerAtOnce(order); answer != "" {
		d.reply(answer)
		return
	}
	if order.Command.Verb == command.Unlock && p.Oversized && p.State == vcs.Merged && !p.Finished && len(p.Stacks) == 0 {
		d.finishUnread()
		return
	}
	stacks, problem := d.selectStacks(order.Command)
	if problem != "" {
		d.reply(problem)
		return
	}
	verb := order.Command.Verb
	if verb.EditsState() && len(stacks) > 1 {
		d.reply(comment.Format("%s changes one state, so pick one of %s with `-p NAME`.", comment.Code(string(verb)), comment.CodeList(namesOf(stacks), namesPerLine)))
		return
	}
	d.settleLocks()

	if verb == command.Cancel || verb == command.Unlock {
		p.LastStop = max(p.LastStop, order.CommentID)
	}
	act := map[command.Verb]func(*store.Stack, Order) (verb, detail comment.Markdown){
		command.Plan: d.plan, command.Apply: d.apply, command.Unlock: d.unlock,
		command.Cancel: d.cancel, command.Recover: d.recover,
		command.Import: d.editState, command.StateRm: d.editState, command.ApprovePolicies: d.approvePolicies,
	}[verb]
	request := store.Request{Apply: verb == command.Apply}
	var outcomes, idle []store.Outcome
	for _, s := range stacks {
		switch said, detail := act(s, order); said {
		case accepted:
			request.Pending, begun = append(request.Pending, s.Name), append(begun, s.Name)
		case answersItself:
			begun = append(begun, s.Name)
		case nothingToDo:
			idle = append(idle, outcome(s, comment.Format("Had nothing to %s for", comment.Markdown(strings.TrimSuffix(string(verb), "_policies"))), detail))
		default:
			outcomes = append(outcomes, outcome(s, said, detail))
		}
	}
	if request.Apply && len(request.Pending) > 0 && !slices.ContainsFunc(stacks, func(s *store.Stack) bool { return s.Intent != nil }) {
		// Nothing is going to run, so one reply says it all.
		request.Outcomes, outcomes = outcomes, nil
	}
	if len(request.Pending) > 0 {
		p.Requests = append(p.Requests, request)
	} else if len(outcomes) == 0 && len(begun) == 0 {
		outcomes = idle
	}
	if len(outcomes) > 0 {
		d.reply(report(outcomes))
	}
}

// What a command's handler says in place of a verb for the reply.
const (
	accepted      comment.Markdown = "accepted"
	answersItself comment.Markdown = "answers itself"
	nothingToDo   comment.Markdown = "nothing to do"
)

// answerAtOnce gives the reply to a comment that touches no stack.
func (d *decision) answerAtOnce(order Order) comment.Markdown {
	p, verb := d.pull, order.Command.Verb
	switch {
	case order.Hint != "":
		return order.Hint
	case verb == command.Help:
		return command.Usage()
	case d.Facts == nil:
		return comment.Format("The forge refused to give what this command needs: %s. "+
			"Ask Sluice's operator to check its token, then comment again.", sentence(d.Unreadable))
	case !order.Writes:
		return comment.Format("Commands need write access to this repository, which %s does not have. "+
			"Ask someone who has it.", comment.Code(order.By.User))
	case p.Ignored:
		return "Sluice ignores pull requests from forks, since a plan runs their code. " +
			"Push the branch to this repository, or ask the operator for `--allow-forks`."
	case verb != command.Plan && verb != command.Apply && !verb.EditsState():
		return ""
	case p.State == vcs.Closed:
		return "This pull request is closed. Reopen it first."
	case p.Problem != "":
		return comment.Format("This pull request cannot be planned or applied. Fix this, then comment `plan`:\n\n%s", comment.Block(p.Problem))
	// The record of an old merge may be new, and so not marked as finished yet.
	case p.State == vcs.Merged && (p.Finished || p.Source.Merged && p.Source.Commit == "") && !d.fresh():
		return "This pull request is merged and has nothing left to do. Open a new one, which may be empty, and comment `plan -p NAME` there."
	case verb == command.Apply && order.CommentID < p.LastStop:
		return "Nothing was applied, because a later `cancel` or `unlock` arrived first. Comment `apply` again to go ahead."
	case verb == command.Plan && p.Fork && p.State == vcs.Open && p.HeadSeen.After(order.Made.Local):
		return comment.Format("The fork may have been pushed to since you commented. Review %s, then comment `plan` again.", shortCommit(p.Head))
	}
	return ""
}
