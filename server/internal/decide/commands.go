package decide

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/comment"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/vcs"
)

// obey acts on a comment once. Every path through it ends in a reply, now or
// through a Request.
func (d *decision) obey(order Order) {
	p := d.pull
	if slices.Contains(p.Handled, order.CommentID) {
		return
	}
	p.Handled = append(p.Handled, order.CommentID)
	var begun []string
	defer func(replies int) { d.auditOrder(order, begun, d.outbox.Replies[replies:]) }(len(d.outbox.Replies))
	d.review()
	if answer := d.answerAtOnce(order); answer != "" {
		d.reply(answer)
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
	case p.State == vcs.Merged && p.Finished && !d.fresh():
		return "This pull request is merged and has nothing left to do. Open a new one, which may be empty, and comment `plan -p NAME` there."
	case verb == command.Apply && order.CommentID < p.LastStop:
		return "Nothing was applied, because a later `cancel` or `unlock` arrived first. Comment `apply` again to go ahead."
	case verb == command.Plan && p.Fork && p.State == vcs.Open && p.HeadSeen.After(order.Made.Local):
		return comment.Format("The fork may have been pushed to since you commented. Review %s, then comment `plan` again.", shortCommit(p.Head))
	}
	return ""
}

func (d *decision) plan(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	switch {
	case s.Phase == store.Interrupted:
		return notPlanned, d.recoverHint(s)
	case s.Done:
		return nothingToDo, "this merged pull request is through with it"
	case order.Command.Flags.Jobs && (s.OneShot.Empty() || s.Removed) && s.Error == "":
		return noJobs(s, order.Command.Selector)
	case s.Downstream && len(s.Because) == 0 && order.Command.Selector.Empty() && (s.Dormant || !order.Command.Flags.Ordinary()):
		return nothingToDo, "this pull request does not touch it"
	case s.Removed && order.Command.Flags.Destroy && !order.Command.Selector.Named(s.Definition):
		return notPlanned, comment.Format("destroying a removed stack needs its name, as in %s", hint("plan --destroy", s))
	}
	if !dueAfterMerge(d.pull, s) {
		d.refuse(s, "a new plan was asked for")
	}
	s.PlanDue, s.Flags, s.Named = true, order.Command.Flags, order.Command.Selector.Named(s.Definition)
	s.Dormant, s.FailedApply, s.OwesJobs = false, "", false
	s.AskedAt, s.AskedBy, s.PausedAt = d.pull.Head, order.By.User, ""
	return accepted, ""
}

// noJobs passes a stack over in silence where a command covers others that may have jobs.
func noJobs(s *store.Stack, selector command.Selector) (verb, detail comment.Markdown) {
	verb, detail = nothingToDo, noJobsHint
	if selector.Named(s.Definition) {
		verb = notPlanned
	}
	if s.Removed {
		detail = "it is removed, so it has no jobs to run"
	}
	return verb, detail
}

const noJobsHint = "it has no one-shot jobs. Declare a `" + stack.DefaultJobsVariable + "` variable, or set `one_shot` in `sluice.yaml`"

func (d *decision) apply(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	p := d.pull
	intent := &store.Intent{Fingerprint: s.ShownAt(order.Made), By: &order.By, Since: d.Now, Named: order.Command.Selector.Named(s.Definition)}
	retry := s.FailedApply != "" && planning(s)
	switch {
	case mayCleanUp(p, s) && intent.Fingerprint == s.CleanUp && s.Blocker == nil && len(d.barriers(s)) == 0:
		// Its plan was not kept. A fresh one is applied only if it is equal.
		s.Intent, s.PlanDue = intent, true
		return accepted, ""
	case settled(s) || s.Done:
		return nothingToDo, "there are no changes left"
	case s.Phase == store.Interrupted:
		return notApplied, d.recoverHint(s)
	case s.Phase == store.Applying || s.Intent != nil:
		return "Is already applying", ""
	case s.OwesJobs && !hasPlan(s):
		return notApplied, owedJobsHint(s)
	case s.Removed && (retry || s.Plan != nil) && !intent.Named:
		return notApplied, comment.Format("destroying a removed stack needs its name, as in %s", hint("apply", s))
	case retry:
		// The plan of what is left goes on if it equals the one that failed.
	case len(s.WaitsFor) > 0 && !hasPlan(s) && !planning(s):
		// The reply tells what came of it after its upstream.
		return accepted, ""
	case s.PlanDue && len(s.Shown) > 0:
		return notApplied, inputsChanged
	case planning(s):
		return notApplied, "it is still being planned. Review the plan when it is shown, then comment `apply`"
	case s.Phase == store.Orphaned:
		return notApplied, d.removalHint(s)
	case s.Plan == nil:
		return notApplied, comment.Format("it has no plan. Comment %s first", hint("plan", s))
	case s.Rules.ApplyOn == stack.OnMerge && p.State == vcs.Open:
		return notApplied, "it is applied on merge (`apply_on: merge`), so merge the pull request"
	case intent.Fingerprint != s.Plan.Fingerprint:
		return notApplied, "its plan was shown only after that comment was made. Review it, then comment `apply` again"
	}
	unmet := d.unmet(s, intent)
	if !d.reviewed() {
		unmet = d.barriers(s)
	}
	if d.freeze.Holds() {
		unmet = append(unmet, d.freezeHint())
	}
	if s.Blocker != nil && mayLock(p) {
		unmet = append(unmet, d.lockHint(s))
	}
	if len(unmet) > 0 {
		return notApplied, comment.Join(unmet, "; ")
	}
	s.Intent, s.PausedAt, s.OnRequest = intent, "", false
	if s.Phase == store.ApplyFailed {
		// Its plan is spent. A fresh one is applied only if it is equal.
		s.PlanDue = true
	}
	return accepted, ""
}

func (d *decision) cancel(s *store.Stack, _ Order) (verb, detail comment.Markdown) {
	switch {
	case s.Phase == store.Applying:
		d.stopRun(s.Run)
		s.PlanDue = false
		verb, detail = "Is stopping the apply of", "Terraform gets time to save its state"
	case s.Recovering:
		d.stopRun(s.Recovery)
		return "Is stopping the recovery of", "`recover` can start it again"
	case planning(s):
		d.refuse(s, "it was cancelled")
		d.reset(s)
		s.PlanDue, s.Flags = false, s.Flags.Full()
		verb, detail = "Cancelled the plan of", "comment `plan` to start again"
	case s.Intent != nil:
		d.refuse(s, "it was cancelled")
		verb, detail = "Cancelled the apply of", "it had not started, so `apply` can start it again"
	default:
		return nothingToDo, "no plan or apply is under way"
	}
	s.PausedAt = d.pull.Head
	return verb, detail
}

func (d *decision) unlock(s *store.Stack, order Order) (verb, detail comment.Markdown) {
	const notUnlocked = "Did not unlock"
	p := d.pull
	leave := s.Removed && order.Command.Selector.Named(s.Definition) && !settled(s)
	switch {
	case s.Phase == store.Applying:
		return notUnlocked, "its apply is running. Wait for it, or comment `cancel`"
	case s.Phase == store.Interrupted:
		return notUnlocked, d.recoverHint(s)
	case dueAfterMerge(p, s):
		return notUnlocked, "its apply is due after the merge. Wait for it, or comment `cancel` first"
	case leave && strandsKeptState(s):
		return notUnlocked, comment.Format("that would strand its state. %s", keptStateRemedy)
	case s.Downstream && !s.Dormant && !s.Touched && len(s.Because) == 0 && !order.Command.Selector.Empty():
		d.refuse(s, "it was unlocked")
		d.abandon(s)
		p.Stacks = slices.DeleteFunc(p.Stacks, func(other *store.Stack) bool { return other == s })
		return "Unlocked", "it is no longer part of this pull request, and gets the new outputs with its next plan"
	case s.Dormant && p.State != vcs.Merged && !order.Command.Selector.Empty():
		return notUnlocked, comment.Format("it has no lock yet, and can be left out once %s is applied", comment.CodeList(s.WaitsFor, 3))
	case s.Dormant && p.State != vcs.Merged:
		s.PausedAt = p.Head
		return nothingToDo, "there is no lock or plan"
	case s.Done || !leave && !s.Engaged && !s.PlanDue && len(s.AppliedStates) == 0 && p.State != vcs.Merged:
		return nothingToDo, "there is no lock or plan"
	}
	d.refuse(s, "it was unlocked")
	d.abandon(s)
	s.PausedAt = p.Head
	switch {
	case leave:
		s.Phase = store.Left
		return "Unlocked", "its resources are left as they are, and no longer hold up this pull request"
	case p.State == vcs.Merged:
		s.Phase, s.Dormant, s.SkippedAt = store.GivenUp, false, d.Now
		return "Unlocked", "its merged changes are not applied, and will be part of its next plan"
	case s.Added && len(s.Because) == 0 && !s.Touched:
		p.Stacks = slices.DeleteFunc(p.Stacks, func(other *store.Stack) bool { return other == s })
		return "Unlocked", "it is no longer part of this pull request"
	}
	return "Unlocked", "its plan is dropped. Comment `plan`, or push, to plan and lock it again"
}
