package executor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
)

type storedResult struct {
	Version int            `json:"version"`
	Result  runspec.Result `json:"result"`
}

func writeResult(dir rundir.Dir, result runspec.Result) error {
	dir.FreeRoom()
	if err := disk.WriteJSON(dir.Result(), storedResult{Version: runspec.Version, Result: result}); err != nil {
		return err
	}
	return retireJournal(dir, result)
}

// retireJournal must follow the result's write. An apply without a result is
// Interrupted, and without a journal it would seem to have changed nothing.
func retireJournal(dir rundir.Dir, result runspec.Result) error {
	// A leased run's result counts only once it is in the blob store, and until then its journal may be needed.
	if result.Outcome == runspec.Interrupted || !disk.Exists(dir.Journal()) || disk.Exists(dir.Tenant()) {
		return nil
	}
	return errors.Join(os.RemoveAll(dir.Journal()), disk.Sync(dir.Path()))
}

func readResult(dir rundir.Dir) (runspec.Result, error) {
	text, err := os.ReadFile(dir.Result())
	if err != nil {
		return runspec.Result{}, err
	}
	return parseResult(text)
}

func parseResult(text []byte) (runspec.Result, error) {
	var stored storedResult
	err := json.Unmarshal(text, &stored)
	if stored.Version > runspec.Version {
		err = fmt.Errorf("it has format %d, from a newer Sluice", stored.Version)
	}
	return stored.Result, err
}

func endedWith(outcome runspec.Outcome, err error) runspec.Result {
	return runspec.Result{Outcome: outcome, Error: failure.Text(err)}
}

// compared are the fields of a result that are left as they are, since the server or a later
// run goes by them. All other plain strings are masked, also those of a field that is new.
var compared = []string{
	"Digest", "Lineage", "Key", "Set", "Action", "Type", "EngineVersion", "Backup", "Phases", "Jobs", "RemovedJobs", "CreatesDoubted",
}

func maskResult(r runspec.Result, masker *secret.Masker) runspec.Result {
	return secret.MaskFields(masker, r, compared...)
}
