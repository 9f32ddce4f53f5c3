package decide

import (
	"slices"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/comment"
)

// follow carries out an admin's order by the rules of the like comment, and
// says so on the pull request. It needs no facts, so it also frees the locks of
// a repository that is gone.
func (d *decision) follow(directive store.Directive) {
	verb, act := command.Unlock, d.unlock
	concerns := func(s *store.Stack) bool { return slices.Contains(wantedStates(d.pull, s), directive.Unlock) }
	if directive.Cancel != "" {
		verb, act = command.Cancel, d.cancel
		concerns = func(s *store.Stack) bool {
			return s.Run == directive.Cancel && running(s) || s.Recovery == directive.Cancel
		}
	}
	var outcomes []store.Outcome
	var names []string
	for _, s := range slices.Clone(d.pull.Stacks) {
		if !concerns(s) {
			continue
		}
		if said, detail := act(s, Order{}); said != nothingToDo {
			outcomes, names = append(outcomes, outcome(s, said, detail)), append(names, s.Name)
		}
	}
	result := comment.Markdown("There was nothing left to " + verb + ".")
	if len(outcomes) > 0 {
		result = report(outcomes)
		who := comment.Code(directive.By)
		if d.pull.Policy.Summary {
			who = "An admin"
		}
		if directive.Note != "" {
			result = comment.Format("%s\n\nTheir note: %s", result, comment.Block(directive.Note))
		}
		d.reply(comment.Format("%s asked for %s outside this pull request.\n\n%s", who, comment.Code(string(verb)), result))
	}
	d.audit(store.AuditEntry{
		User: directive.By, Via: store.ViaAdmin, Action: string(verb), Stacks: names, Run: directive.Cancel, Outcome: d.gist(result),
	})
}
