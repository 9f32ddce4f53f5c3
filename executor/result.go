package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/stack"
)

type storedResult struct {
	Version int    `json:"version"`
	Result  Result `json:"result"`
}

func writeResult(dir rundir.Dir, result Result) error {
	dir.FreeRoom()
	if err := disk.WriteJSON(dir.Result(), storedResult{Version: SpecVersion, Result: result}); err != nil {
		return err
	}
	return retireJournal(dir, result)
}

// retireJournal must follow the result's write. An apply without a result is
// Interrupted, and without a journal it would seem to have changed nothing.
func retireJournal(dir rundir.Dir, result Result) error {
	// A leased run's result counts only once it is in the depot, and until then its journal may be needed.
	if result.Outcome == Interrupted || !disk.Exists(dir.Journal()) || disk.Exists(dir.Tenant()) {
		return nil
	}
	return errors.Join(os.RemoveAll(dir.Journal()), disk.Sync(dir.Path()))
}

func readResult(dir rundir.Dir) (Result, error) {
	text, err := os.ReadFile(dir.Result())
	if err != nil {
		return Result{}, err
	}
	return parseResult(text)
}

func parseResult(text []byte) (Result, error) {
	var stored storedResult
	err := json.Unmarshal(text, &stored)
	if stored.Version > SpecVersion {
		err = fmt.Errorf("it has format %d, from a newer Sluice", stored.Version)
	}
	return stored.Result, err
}

func endedWith(outcome Outcome, err error) Result {
	return Result{Outcome: outcome, Error: failure.Text(err)}
}

// masked leaves State and Digest alone, since they are compared and hold no secret.
func (r Result) masked(masker *secret.Masker) Result {
	maskEach := func(texts []string) []string {
		var masked []string
		for _, text := range texts {
			masked = append(masked, masker.Mask(text))
		}
		return masked
	}
	r.Error = masker.Mask(r.Error)
	r.Warnings = maskEach(r.Warnings)
	if r.Plan != nil {
		plan := *r.Plan
		plan.Diff = masker.Mask(plan.Diff)
		plan.Destroys = maskEach(plan.Destroys)
		plan.Replaces = maskEach(plan.Replaces)
		plan.Mocked = maskEach(plan.Mocked)
		plan.Findings = slices.Clone(plan.Findings)
		for i := range plan.Findings {
			plan.Findings[i].Message = masker.Mask(plan.Findings[i].Message)
		}
		r.Plan = &plan
	}
	if i := r.Interruption; i != nil {
		r.Interruption = &Interruption{
			Finished: maskSteps(masker, i.Finished), InFlight: maskSteps(masker, i.InFlight), NotStarted: maskSteps(masker, i.NotStarted),
			Orphans: maskOrphans(masker, i.Orphans),
		}
	}
	if r.Recovery != nil {
		recovery := *r.Recovery
		recovery.Restored, recovery.Tainted, recovery.Orphans = maskSteps(masker, recovery.Restored), maskEach(recovery.Tainted), maskOrphans(masker, recovery.Orphans)
		r.Recovery = &recovery
	}
	return r
}

func maskSteps(masker *secret.Masker, steps []Step) []Step {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Address = masker.Mask(steps[i].Address)
	}
	return steps
}

func maskOrphans(masker *secret.Masker, orphans []stack.Orphan) []stack.Orphan {
	orphans = slices.Clone(orphans)
	for i := range orphans {
		o := &orphans[i]
		o.Addresses, o.Values, o.Import = slices.Clone(o.Addresses), slices.Clone(o.Values), masker.Mask(o.Import)
		for j := range o.Addresses {
			o.Addresses[j] = masker.Mask(o.Addresses[j])
		}
		for j := range o.Values {
			o.Values[j].Value = masker.Mask(o.Values[j].Value)
		}
	}
	return orphans
}
