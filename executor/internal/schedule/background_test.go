package schedule

import "testing"

func TestBackgroundRunsGoLastAndTakeNoTurnFromOthers(t *testing.T) {
	within(t, Limits{Runs: 1}, func(r *runs) {
		for _, name := range []string{"drift1", "drift2", "drift3"} {
			r.ask(name, Request{Group: "d", Background: true})
		}
		r.plan("a1 a2")
		r.expect("drift1 a1")
		r.end("drift1", "drift3")
		r.expect("drift1 a1")
		r.end("a1", "a2", "drift2")
		r.expect("drift1 a1 a2 drift2")
	})
}

func TestBackgroundRunsKeepToHalfOfTheRoomAndOffAnApply(t *testing.T) {
	within(t, Limits{Runs: 4}, func(r *runs) {
		r.ask("apply", Request{State: "s", Apply: true})
		r.ask("same", Request{State: "s", Background: true})
		for _, name := range []string{"drift1", "drift2", "drift3"} {
			r.ask(name, Request{Background: true})
		}
		r.expect("apply drift1 drift2")
		r.end("apply", "drift1")
		r.expect("apply drift1 drift2 same")
	})
}
