package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/vcs"
)

func TestTooManyStacksAndTooManyCommands(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.sluice.args = append(t.sluice.args, "--max-stacks", "1", "--command-rate", "2")
		t.begin(with(t.app("one"), "sluice.yaml", unguarded))
		large := t.open(with(t.app("two"), "more/main.tf", t.stack("more", "x")))
		wantText(t.T, large.awaitStatuses(vcs.Failure, vcs.Failure).live.Body, "affects 2 stacks, and the limit is 1", "Split it")

		// The refused one has no lock on app.
		p := t.open(t.app("three"))
		p.awaitPlan(row("app", "planned"))
		for _, body := range []string{"help", "help", "unlock", "unlock", "unlock"} {
			p.comment(author, body)
		}
		p.comment(reviewer, "apply")
		page := p.await("the apply", func(s seen) bool { return strings.Contains(strings.Join(s.replies, ""), anyApplied) })
		if len(page.replies) != 4 || !strings.Contains(page.replies[2], "more than 2 commands in a minute") {
			t.Errorf("want help twice, one refusal and the apply, got %s", page)
		}
		t.wantState("app", "three", 1)
	})
}

func TestACommandThatIsOlderThanTheRetentionIsNotCarriedOut(t *testing.T) {
	onOneForge(t, func(t *team) {
		t.begin(with(t.app("one"), "sluice.yaml", unguarded))
		p := t.open(t.app("two"))
		p.awaitPlan(row("app", "planned"))
		old := strings.Replace(p.commentEvent(author, "unlock", 1<<20), `"body"`, `"created_at": "2020-01-01T00:00:00Z", "body"`, 1)
		t.sluice.deliver(old, http.StatusAccepted, "accepted")
		p.awaitReply("too old to carry out")
		p.say(author, "apply", anyApplied)
	})
}
