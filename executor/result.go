package executor

import (
	"fmt"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/secret"
)

type storedResult struct {
	Version int    `json:"version"`
	Result  Result `json:"result"`
}

func writeResult(dir rundir.Dir, result Result) error {
	return disk.WriteJSON(dir.Result(), storedResult{Version: SpecVersion, Result: result})
}

func readResult(dir rundir.Dir) (Result, error) {
	stored, err := disk.ReadJSON[storedResult](dir.Result())
	if err == nil && stored.Version > SpecVersion {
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
		r.Plan = &plan
	}
	return r
}
