package job

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// WithJournal adds how far an interrupted apply had got. errored says that the engine has left its own state.
func WithJournal(r runspec.Result, dir rundir.Dir, errored bool) runspec.Result {
	account, err := journal.Read(dir.Journal())
	return WithAccount(r, account, err, errored)
}

// WithAccount takes what came of reading a journal.
func WithAccount(r runspec.Result, account journal.Account, err error, errored bool) runspec.Result {
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		r.Warnings = append(r.Warnings, "The apply's journal cannot be read, so it is not known how far the apply got.")
	default:
		r.Interruption, r.Jobs = interruptionOf(account, errored), jobsOf(account, r.Jobs)
	}
	return r
}

func interruptionOf(account journal.Account, errored bool) *runspec.Interruption {
	i := &runspec.Interruption{}
	for _, s := range account.Steps {
		step := runspec.Step{Action: string(s.Action), Address: s.Shown, Failed: s.Failed}
		switch {
		case s.Status == journal.NotStarted:
			i.NotStarted = append(i.NotStarted, step)
		case s.Status == journal.InFlight || !s.Provisioned && !s.Failed:
			step.Failed = false
			i.InFlight = append(i.InFlight, step)
		default:
			i.Finished = append(i.Finished, step)
		}
		// The engine's own state has all that was answered.
		if doubt := s.Orphan.Doubt; doubt == stack.InFlight || doubt == stack.Unrecorded && s.Answer == nil && !errored {
			i.Orphans = append(i.Orphans, s.Orphan)
		}
	}
	for _, untied := range account.Untied {
		if untied.Action == tfjson.ActionCreate && untied.Answer.New != nil && !errored {
			i.Orphans = append(i.Orphans, untied.Orphan)
		}
	}
	return i
}

// jobsOf keeps the ends that the supervisor has seen itself, since only it knows of the checks that follow a create.
func jobsOf(account journal.Account, seen []stack.JobRecord) []stack.JobRecord {
	var records []stack.JobRecord
	for _, job := range account.Jobs {
		if job.Action != stack.JobRun {
			continue
		}
		record := stack.JobRecord{Address: job.Address, Gated: job.Gated, Outcome: stack.JobInterrupted}
		ended := slices.IndexFunc(seen, func(r stack.JobRecord) bool {
			return r.Address == job.Address && r.Outcome != stack.JobNotStarted && r.Outcome != stack.JobInterrupted
		})
		create := slices.IndexFunc(account.Steps, func(s journal.Step) bool { return s.Address == job.Address && s.Action == tfjson.ActionCreate })
		if ended >= 0 {
			record = seen[ended]
		} else if create >= 0 {
			record.Outcome = jobOutcome(account.Steps[create])
		}
		records = append(records, record)
	}
	return records
}

func jobOutcome(create journal.Step) stack.JobOutcome {
	switch {
	case create.Status == journal.NotStarted:
		return stack.JobNotStarted
	case create.Status == journal.Finished && create.Provisioned && !create.Failed && !create.ProvisionerFailed:
		return stack.JobDone
	}
	return stack.JobInterrupted
}

// LostAccount reads the journal of an apply whose worker was lost. whole says that the worker's own copy has arrived.
func LostAccount(stored, stranded []byte) (account journal.Account, whole bool, err error) {
	if len(stranded) > 0 && bytes.HasPrefix(stranded, stored) {
		// A power cut can have damaged what the database never got.
		if account, err = journal.Parse(stranded); err == nil {
			return account, true, nil
		}
	}
	account, err = journal.ParseCutOff(stored)
	return account, false, err
}
