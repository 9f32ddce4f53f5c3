package console_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

func BenchmarkListPages(b *testing.B) {
	const runs, batch, stacks, pulls = 100_000, 500, 1000, 50
	id := func(i int) string { return fmt.Sprintf("0-%06d", i) }
	name := func(i int) string { return fmt.Sprintf("team-%d/service-%d", i%stacks/50, i%stacks) }
	p := newPages(b)
	for first := 0; first < runs; first += batch {
		p.write(func(r *records) {
			for i := first; i < first+batch; i++ {
				run := store.Run{Pull: vcs.PullID{Repo: infra, Number: i / 10}, By: "even", Created: ago(runs - i), Result: planned(2, 1), Cleaned: true}
				run.Spec.ID, run.Spec.Op, run.Spec.Stack.Name, run.Started, run.Ended = id(i), runspec.Plan, name(i), run.Created, run.Created
				// Half of the runs are a user's and the other half have failed, but only the oldest is both.
				if i%2 == 1 {
					run.By = "odd"
				}
				if i%2 == 1 || i == 0 {
					run.Result = &runspec.Result{Outcome: runspec.Failed}
				}
				r.PutRun(run)
				r.AddAudit(store.AuditEntry{At: run.Created, User: run.By, Via: store.ViaComment, Action: "plan", Pull: run.Pull, Stacks: []string{name(i)}})
				r.AddDelivery(store.Delivery{At: run.Created, Forge: "github", Pull: run.Pull, Status: 202})
			}
		})
	}
	p.write(func(r *records) {
		for i := range stacks {
			r.known(name(i), name(i), name(i/10))
		}
		for i := range pulls {
			pull := r.pull(runs+i, "tom", "A change", "change")
			for j := range 4 {
				r.stack(pull, name(3*i+j), store.Planned, 5, planned(1, 0))
			}
		}
	})
	for _, page := range []struct{ name, path, holds string }{
		{"overview", "/", "locked by"},
		{"pulls", "/pulls", "A change"},
		{"locks", "/locks", "of 151"},
		{"runs", "/runs", "Older"},
		{"runs-of-a-stack", "/runs?stack=" + name(7), "Older"},
		{"runs-rare-combination", "/runs?repo=" + infra.String() + "&state=failed&user=even", id(0)},
		{"runs-deep-page", "/runs?before=" + id(100), id(99)},
		{"stacks", "/stacks", "of 1,000"},
		{"audit", "/audit?user=even", "Older"},
		{"deliveries", "/audit/deliveries", "Older"},
	} {
		b.Run(page.name, func(b *testing.B) {
			p.TB = b
			start := cpuTime(p)
			for b.Loop() {
				if !strings.Contains(p.get(page.path), page.holds) {
					b.Fatalf("%s lacks %q", page.path, page.holds)
				}
			}
			b.ReportMetric(float64(cpuTime(p)-start)/float64(time.Millisecond)/float64(b.N), "cpu-ms/op")
		})
	}
}

// cpuTime holds up on a busy machine, where the clock does not.
func cpuTime(p pages) time.Duration {
	var usage syscall.Rusage
	p.must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
