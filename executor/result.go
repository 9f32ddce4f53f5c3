package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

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

// compared are the fields of a result that are left as they are, since the server or a later
// run goes by them. All other plain strings are masked, also those of a field that is new.
var compared = []string{
	"Digest", "Lineage", "Key", "Set", "Action", "Type", "EngineVersion", "Backup", "Phases", "Jobs", "RemovedJobs", "CreatesDoubted",
}

func (r Result) masked(masker *secret.Masker) Result {
	return secret.MaskFields(masker, r, compared...)
}
