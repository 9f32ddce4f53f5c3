package metrics

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
)

var (
	queuedRuns       = describe("sluice_runs_queued", "Runs that wait for a slot.", "op")
	runningRuns      = describe("sluice_runs_running", "Runs that have started and not ended.", "op")
	oldestQueued     = describe("sluice_queue_oldest_seconds", "How long the oldest queued run has waited.")
	heldLocks        = describe("sluice_locks_held", "Locks that a pull request holds.")
	interruptedLocks = describe("sluice_locks_interrupted", "Locks whose apply has to be recovered.")
	frozen           = describe("sluice_frozen", "1 while applies are frozen.")
	inboxEvents      = describe("sluice_inbox_events", "Events that wait for a decision.")
	oldestEvent      = describe("sluice_inbox_oldest_seconds", "How long the oldest event has waited.")
	memoryUsed       = describe("sluice_memory_bytes", "Resident anonymous memory of the server, and of its runs.", "of")
	memoryLimit      = describe("sluice_memory_limit_bytes", "The memory within which runs are admitted.")
)

// standing reads how things stand, so that a restart changes no gauge.
type standing struct {
	store  store.Store
	memory func() (executor.Memory, bool)
}

// Describe is silent, as not every machine tells its memory.
func (standing) Describe(chan<- *prometheus.Desc) {}

func (s standing) Collect(out chan<- prometheus.Metric) {
	if memory, known := s.memory(); known {
		gauge(out, memoryUsed, float64(memory.Server), "server")
		gauge(out, memoryUsed, float64(memory.Runs), "runs")
		if memory.Limit > 0 {
			gauge(out, memoryLimit, float64(memory.Limit))
		}
	}
	if s.store == nil {
		return
	}
	var t tally
	if err := s.store.View(context.Background(), func(tx store.Tx) { t = count(tx) }); err != nil {
		out <- prometheus.NewInvalidMetric(queuedRuns, err)
		return
	}
	for _, op := range ops {
		gauge(out, queuedRuns, t.queued[op], string(op))
		gauge(out, runningRuns, t.running[op], string(op))
	}
	gauge(out, oldestQueued, t.oldestQueued.Seconds())
	t.drift.collect(out)
	gauge(out, heldLocks, t.held)
	gauge(out, interruptedLocks, t.interrupted)
	gauge(out, frozen, t.frozen)
	gauge(out, inboxEvents, t.events)
	gauge(out, oldestEvent, t.oldestEvent.Seconds())
}

type tally struct {
	drift                             driftTally
	queued, running                   map[runspec.Op]float64
	held, interrupted, frozen, events float64
	oldestQueued, oldestEvent         time.Duration
}

func count(tx store.Tx) tally {
	t := tally{queued: map[runspec.Op]float64{}, running: map[runspec.Op]float64{}, drift: countDrift(tx)}
	for _, run := range tx.Runs(store.RunFilter{State: store.Queued, Limit: math.MaxInt}) {
		t.queued[run.Op]++
		// A check for drift is meant to wait.
		if run.Op != store.DriftOp {
			t.oldestQueued = max(t.oldestQueued, time.Since(run.Created))
		}
	}
	for _, run := range tx.Runs(store.RunFilter{State: store.Running, Limit: math.MaxInt}) {
		t.running[run.Op]++
	}
	for _, lock := range tx.HeldLocks() {
		if t.held++; lock.Interrupted {
			t.interrupted++
		}
	}
	if tx.Freeze().Holds() {
		t.frozen = 1
	}
	for _, pull := range tx.ActivePulls() {
		if events := tx.Inbox(pull, math.MaxInt); len(events) > 0 {
			t.events += float64(len(events))
			t.oldestEvent = max(t.oldestEvent, time.Since(events[0].At))
		}
	}
	return t
}

var (
	driftChecks   = describe("sluice_drift_checks", "Stacks, by what came of their last check for drift.", "status")
	driftedStacks = describe("sluice_drifted_stacks", "Stacks that are known to have drifted, whatever came of their last check.")
	oldestCheck   = describe("sluice_drift_check_oldest_seconds", "Age of the oldest of the stacks' last checks.")
)

type driftTally struct {
	checks  map[store.DriftStatus]float64
	drifted float64
	oldest  time.Duration
}

func countDrift(tx store.Tx) driftTally {
	t := driftTally{checks: map[store.DriftStatus]float64{}}
	for _, repo := range tx.Repos() {
		for _, known := range tx.KnownStacks(repo) {
			if result := known.Drift; result.Status != "" {
				t.checks[result.Status]++
				if t.oldest = max(t.oldest, time.Since(result.Checked)); result.Found != nil {
					t.drifted++
				}
			}
		}
	}
	return t
}

func (t driftTally) collect(out chan<- prometheus.Metric) {
	for _, status := range []store.DriftStatus{store.DriftClean, store.Drifted, store.DriftFailed, store.DriftSkipped} {
		gauge(out, driftChecks, t.checks[status], string(status))
	}
	gauge(out, driftedStacks, t.drifted)
	gauge(out, oldestCheck, t.oldest.Seconds())
}
