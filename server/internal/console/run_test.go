package console

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/executor"
)

func TestNothingIsUnderWayInAnApplyThatHasEnded(t *testing.T) {
	resources := []executor.Progress{
		{Address: "done", State: "done"}, {Address: "running", State: "running"}, {Address: "half", State: "pending", Started: time.Now()},
		{Address: "untold", State: "pending"}, {Address: "untouched", State: "pending"},
	}
	journal := &executor.Interruption{
		InFlight: []executor.Step{{Address: "untold"}}, NotStarted: []executor.Step{{Address: "untold"}, {Address: "untouched"}},
	}
	for want, result := range map[string]*executor.Result{
		"done running pending pending pending": nil,
		"done unknown partial skipped skipped": {Outcome: executor.Failed},
		"done unknown unknown unknown unknown": {Outcome: executor.Interrupted},
		"done unknown unknown unknown skipped": {Outcome: executor.Interrupted, Interruption: journal},
	} {
		var got []string
		for _, r := range progressOf(resources, result) {
			got = append(got, r.State)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}
