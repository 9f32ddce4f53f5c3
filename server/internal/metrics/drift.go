package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/store"
)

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
