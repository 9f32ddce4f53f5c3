package decide

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/vcs"
)

func (d *decision) audit(entry store.AuditEntry) {
	entry.At, entry.Pull = d.Now, d.Pull
	d.tx.AddAudit(entry)
}

// gist shortens a reply for a list. It masks first, since a cut could hide a match from its pattern.
func (w words) gist(reply comment.Markdown) string {
	const limit = 500
	masker, err := secret.NewMasker(nil, w.pull.Policy.Redact)
	if err != nil {
		return "***"
	}
	text := []rune(strings.Join(strings.Fields(masker.Mask(reply.Quoted())), " "))
	if len(text) > limit {
		text = append(text[:limit], '…')
	}
	return string(text)
}

// auditOrder records a command, the stacks on which it has set off work, and the replies that it got at once.
func (d *decision) auditOrder(order Order, begun []string, replies []store.Reply) {
	verb, user := order.Command.Verb, order.By.User
	if order.Hint != "" || verb == command.Help {
		d.answer = "answered " + user + " with help"
		return
	}
	var said []comment.Markdown
	if len(begun) > 0 {
		said = append(said, comment.Format("Accepted for %s.", comment.Count(len(begun), "stack")))
	}
	for _, reply := range replies {
		said = append(said, comment.Markdown(reply.Body))
	}
	outcome := d.gist(comment.Join(said, " "))
	d.answer = fmt.Sprintf("%s by %s: %s", verb, user, outcome)
	d.audit(store.AuditEntry{User: user, Via: store.ViaComment, Action: string(verb), Stacks: begun, Outcome: outcome})
}

// auditEnd records the end of a run that may have written a state.
func (d *decision) auditEnd(s *store.Stack, run store.Run) {
	entry := store.AuditEntry{
		User: run.By, Via: store.ViaComment, Action: string(run.Spec.Op), Stacks: []string{s.Name},
		Run: run.Spec.ID, Outcome: string(run.Result.Outcome),
	}
	if run.By == "" {
		entry.Via, entry.Outcome = store.ViaAutomatic, fmt.Sprintf("%s, on %s", entry.Outcome, s.Rules.ApplyOn)
	}
	if run.Result.Outcome != runspec.Succeeded && run.Result.Error != "" {
		entry.Outcome += ": " + d.gist(sentence(run.Result.Error))
	}
	d.audit(entry)
}

// settleDeliveries notes on each webhook's record what came of it.
func (d *decision) settleDeliveries() {
	p := d.pull
	var outcome string
	switch {
	case d.Order != nil:
		outcome = cmp.Or(d.answer, "ignored: this comment has been acted on")
	case d.Unreadable != "":
		outcome = "the forge refused to tell about the pull request: " + firstLine(d.Unreadable)
	case p.Ignored:
		outcome = "ignored: the pull request is from a fork"
	case p.Problem != "":
		outcome = "cannot be planned; the pull request's page says why"
	case len(d.planned) > 0:
		outcome = "queued the plans of " + stacks(len(d.planned))
	case p.State != vcs.Open:
		outcome = "the pull request is " + string(p.State)
	case len(p.Stacks) == 0:
		outcome = "no stack is affected"
	default:
		outcome = "read the pull request, and had nothing new to plan"
	}
	for _, event := range d.Events {
		if event.Delivery != 0 {
			d.tx.SettleDelivery(event.Delivery, outcome)
		}
	}
}
