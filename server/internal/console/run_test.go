package console

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
)

func TestNothingIsUnderWayInAnApplyThatHasEnded(t *testing.T) {
	resources := []executor.Progress{
		{Address: "done", State: "done"}, {Address: "running", State: "running"}, {Address: "half", State: "pending", Started: time.Now()},
		{Address: "untold", State: "pending"}, {Address: "untouched", State: "pending"},
	}
	journal := &runspec.Interruption{
		InFlight: []runspec.Step{{Address: "untold"}}, NotStarted: []runspec.Step{{Address: "untold"}, {Address: "untouched"}},
	}
	for want, result := range map[string]*runspec.Result{
		"done running pending pending pending": nil,
		"done unknown partial skipped skipped": {Outcome: runspec.Failed},
		"done unknown unknown unknown unknown": {Outcome: runspec.Interrupted},
		"done unknown unknown unknown skipped": {Outcome: runspec.Interrupted, Interruption: journal},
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
