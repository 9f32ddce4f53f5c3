package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/sluice/sluice/internal/testing/forgetest"
)

func TestASlowPrepareHookHoldsUpOnlyWhatNeedsItsFiles(t *testing.T) {
	onOneForge(t, func(t *team) {
		trace := t.withHooks("")
		const stalling = `if test -e stall; then echo "stalled $PULL_NUM" >> "$TRACE"; until test -e "$TRACE.go"; do sleep 0.1; done; fi` + "\n"
		t.begin(with(with(t.app("one"), "generate.sh", stalling+generator), "enabled", "app"))
		gate := t.newGate()
		p := t.open(with(t.app("two"), "app/gate.tf", gate.code()))
		p.awaitPlan(row("made-app", "planned"))
		p.comment(author, "apply")
		gate.awaitApply()
		p.push(files{"stall": "yes"})
		trace.await(fmt.Sprint("stalled ", p.number))

		other := t.open(files{"enabled": "app new", "new/main.tf": t.stack("new", "one")})
		other.awaitPlan(row("made-new", "planned"))

		p.comment(author, "apply")
		p.comment(forgetest.Reader, "unlock")
		p.say(author, "help", "Sluice commands")
		p.say(author, "cancel", "Is stopping the apply of")
		p.awaitReply("Cancelled the apply of", "The plan is spent")
		p.say(author, "unlock", "Unlocked")

		// Neither the apply that waited nor the plan of the push outlasts the later commands.
		must(t.T, os.WriteFile(trace.path+".go", nil, 0o600))
		p.awaitReply("a later `cancel` or `unlock` arrived first")
		p.awaitReply("Commands need write access")
		p.awaitReply() // That of cancel depends on whether the plan has ended.
		p.awaitReply("Unlocked")
	})
}
