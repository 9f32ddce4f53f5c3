package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/sandbox"
)

// answerGrace is how long providers may go on with the changes of an engine that has died.
const answerGrace = 30 * time.Second

// beginJournal puts on disk all that a recovery needs to know of the plan.
func (r *run) beginJournal(ctx context.Context, cli *engine.CLI, record planRecord, options engine.ApplyOptions) (*journal.Writer, error) {
	plan, err := cli.ShowSaved(ctx, options.PlanFile, record.Variables.Files)
	if err != nil {
		return nil, failure.Wrap(err, "cannot read the saved plan, so nothing was applied; plan again")
	}
	r.applying = plan
	base, err := baseState(ctx, cli, record, options.StateFile)
	if err != nil {
		return nil, failure.Wrap(err, "cannot read the state, so nothing was applied")
	}
	// BeginApply has checked a kept state.
	if record.State.Local == nil {
		if err := record.Basis.checkState(base); err != nil {
			return nil, err
		}
	}
	// The kept state may have just been made from a committed one.
	if err := r.flush(); err != nil {
		return nil, failure.Wrap(err, "cannot secure the state, so nothing was applied")
	}
	setup := journal.Setup{Share: r.flushJournal, Plan: record.Steps.WithValues(plan), Masker: r.log.Masker(), Header: journal.Header{
		Run: r.Spec.ID, EngineVersion: cli.Binary().Version, Jobs: record.Jobs,
		Base: bytes.TrimSpace(base), Refreshed: journal.Refreshed(options.PlanFile),
	}}
	for _, p := range record.Relay.Packages {
		setup.Relayed = append(setup.Relayed, p.Address)
	}
	err = cli.WithVarFiles(record.Variables.Files, record.Variables.Constants, func() error {
		key, holder := journal.NewKey()
		sealed, encrypted, err := cli.Encrypt(ctx, holder, r.spareBackend())
		if encrypted {
			setup.Key, setup.Header.SealedKey = key, sealed
		}
		return err
	})
	if err != nil {
		return nil, failure.Wrap(err, "cannot encrypt the apply's journal, so nothing was applied; check the stack's key provider, and plan again")
	}
	writer, err := journal.Create(r.dir.Journal(), setup)
	if err != nil {
		return nil, failure.Wrap(err, "cannot begin the apply's journal, so nothing was applied")
	}
	return writer, nil
}

// spareBackend is the directory in which the engine encrypts and decrypts copies of the state.
func (r *run) spareBackend() string { return filepath.Join(r.planDir.Work(), "decrypt") }

// baseState needs no lock: the engine refuses the plan if the state changes before it takes one.
func baseState(ctx context.Context, cli *engine.CLI, record planRecord, keptFile string) ([]byte, error) {
	if keptFile != "" {
		text, err := sandbox.ReadOutside(keptFile)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		if contents, _ := localstate.Parse(text); err != nil || !contents.Opaque { // BeginApply has parsed it.
			return text, err
		}
	}
	return cli.PullBase(ctx, record.Variables.Files, record.Variables.Constants)
}

// applyJournalled closes the writer, and leaves its file to WriteResult.
func (r *run) applyJournalled(ctx context.Context, cli *engine.CLI, writer *journal.Writer, options engine.ApplyOptions) (engine.Applied, error) {
	if r.relay != nil {
		// As the last observer, it learns of the others' objections to an answer.
		r.relay.Observe(writer)
	}
	options.Plan, options.Relayed = r.applying, writer.Relayed()
	others := options.OnEvent
	options.OnEvent = func(event engine.Event) {
		writer.Note(event)
		others(event)
	}
	options.OnExit = func() {
		grace, cancel := context.WithTimeout(ctx, answerGrace)
		defer cancel()
		writer.Exited(grace, func(calls int) {
			r.log.Printf("the engine is gone; waiting up to %s for providers to answer (changes under way: %d)", answerGrace, calls)
		})
	}
	applied, err := cli.Apply(ctx, options)

	unanswered, journalErr := writer.Close()
	if journalErr != nil {
		r.log.Printf("writing the journal: %v", journalErr)
		r.warn("The apply's journal is incomplete, because it could not be written; see the log.")
	}
	if err != nil && !applied.Unsaved && len(unanswered) > 0 {
		r.result.Orphans = unanswered
		for _, orphan := range unanswered {
			r.log.Printf("no answer came to the create of %s, so the object may exist although the state lacks it", orphan.Addresses[0])
		}
	}
	return applied, err
}
