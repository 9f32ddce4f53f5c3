package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/vcs"
)

// recoverAndJudge returns the objects that must keep their values, and a line for the log.
func (l *lane) recoverAndJudge(r round) (kept []object, outcome string) {
	l.wantApplyStatus(vcs.Failure)
	found := l.objects()
	l.judgeProgress()

	var report string
	switch r.random.IntN(3) {
	case 0:
		report, outcome = l.recoverThroughKill(r), "killed again, "
	case 1:
		report, outcome = l.recover(), "recovered twice, "
		once, _ := l.backend.app()
		l.say(author, "recover", "Had nothing to recover")
		if twice, _ := l.backend.app(); !bytes.Equal(once, twice) {
			l.Error("a second recovery has changed the state")
		}
	default:
		report = l.recover()
	}
	if _, locked := l.backend.app(); locked {
		l.Error("the recovery has left the backend locked")
	}

	recovered := l.objects()
	kept, orphans := l.cloud.judge(recovered, l.generation, report)
	if l.Failed() {
		l.Fatalf("round %d of seed %d has failed. The state has %+v\nafter this report: %s", r.number, *chaosSeed, recovered, report)
	}
	// The report asks for this, or for an import.
	for _, path := range orphans {
		must(l.T, os.Remove(path))
	}

	restored := len(slices.DeleteFunc(recovered, func(o object) bool {
		return slices.ContainsFunc(found, func(old object) bool { return old.value == o.value })
	}))
	named := strings.Count(report, "import {")
	l.total.objects.Add(int64(restored))
	l.total.restoring.Add(int64(min(1, restored)))
	l.total.naming.Add(int64(min(1, named)))
	l.total.ambiguous.Add(int64(strings.Count(report, "its address is ambiguous")))
	return kept, fmt.Sprintf("%s%d objects restored, %d possible orphans named, %d files orphaned", outcome, restored, named, len(orphans))
}

// judgeProgress wants each change that has left a trace listed as finished or in flight.
func (l *lane) judgeProgress() {
	made := l.cloud.madeIn(l.generation)
	if len(made) == 0 {
		return
	}
	if len(l.sluice.journals()) != 1 {
		l.Errorf("want the journal of one apply, got %q", l.sluice.journals())
	}
	wantText(l.T, l.see().live.Body, "#### Interrupted applies")
	var shown api.Pull
	must(l.T, json.Unmarshal([]byte(l.sluice.page(fmt.Sprintf("%s/pulls/%s/%d", api.Root, l.repo.ID(), l.number))), &shown))
	var begun []string
	for _, s := range shown.Stacks {
		if s.Interruption == nil {
			continue
		}
		for _, step := range slices.Concat(s.Interruption.InFlight, s.Interruption.Finished) {
			if !step.Failed {
				begun = append(begun, step.Action+" "+step.Address)
			}
		}
	}
	for _, address := range made {
		if !slices.Contains(begun, "create "+address) && !slices.Contains(begun, "update "+address) {
			l.Fatalf("%s was made, but is not listed as begun in %q", address, begun)
		}
	}
}

func (l *lane) recover() string {
	l.comment(author, "recover")
	report := l.nextReply()
	wantText(l.T, report, "**Recovered**")
	return report
}

// recoverThroughKill kills everything at one of the recovery's requests to the backend.
func (l *lane) recoverThroughKill(r round) string {
	method := []string{http.MethodPost, http.MethodPost, "UNLOCK", "LOCK", http.MethodGet}[r.random.IntN(5)]
	skip := 0
	if method == "UNLOCK" || method == http.MethodGet {
		skip = r.random.IntN(2)
	}
	held := l.backend.holdRequest(l.T, "app", method, skip)
	l.comment(author, "recover")
	// A recovery with little to do never makes that request.
	l.await("the recovery to get under way", func(s seen) bool { return held.isReached() || len(s.replies) > l.read })
	if len(l.see().replies) == l.read {
		l.total.killedRecoveries.Add(1)
	}
	l.sluice.family().killAll()
	held.lost = r.random.IntN(2) == 0
	l.Logf("round %d kills its recovery at %s number %d (reached: %t, lost: %t)", r.number, method, skip+1, held.isReached(), held.lost)
	held.release()
	l.sluice.start()
	report := l.nextReply()
	wantText(l.T, report, "**Recovered**")
	return report
}
