package supervisor

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/jobwatch"
	"github.com/sluice/sluice/executor/internal/journal"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/progress"
	"github.com/sluice/sluice/executor/internal/providers"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
	"github.com/sluice/sluice/internal/stack"
)

// applier applies a saved plan under a journal.
type applier struct {
	*gateway
	// applying is the saved plan's JSON, once it has been read.
	applying *tfjson.Plan
}

// An apply holds back disk space for its result and for a state that only it
// can save. The plan file has that state in it, compressed.
const (
	minReserve       = 1 << 20
	maxReserve       = 128 << 20
	reservePerZipped = 20
)

var errNoPlan = errors.New("the saved plan is gone; plan again")

// unsavedError is the end of an apply whose state is not known to be saved.
type unsavedError struct {
	line    string
	details error
}

func (e *unsavedError) Error() string { return failure.Wrap(e.details, "%s", e.line).Error() }

func (e *unsavedError) Unwrap() error { return e.details }

// afterError is the failure of a step or a hook that follows a whole apply. Its line holds no values.
type afterError struct{ line string }

func (e *afterError) Error() string { return e.line }

func failedAfter(err error) error {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return &afterError{line: line}
}

// applyIn applies the plan in the directory where it was made.
func (a *applier) applyIn(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord) error {
	a.clock.enter("prepare")
	planned := record.Spec
	switch same, err := a.states.isSameState(cli, source, planned, record.State); {
	case err != nil:
		return err
	case !same:
		return errors.New("the apply's environment leads to another state than the plan's did; give both phases the same backend variables, and plan again")
	}
	switch checksum, err := disk.Checksum(a.planDir.PlanFile()); {
	case err != nil:
		return errNoPlan
	case record.Checksum != "" && checksum != record.Checksum:
		return errors.New("the saved plan has been replaced since it was shown; plan again")
	}
	if err := a.pins.checkCode(record.Basis); err != nil {
		return err
	}
	// A data source can be put off until the apply, and then reads the present state.
	if err := a.upstreams.copyUpstreamStates(ctx, planned, record.State.localPath()); err != nil {
		return err
	}

	if err := a.providers.resumeRelay(ctx, source.Dir(), record.Relay); err != nil {
		return err
	}

	if err := a.upstreams.checkUpstream(ctx, cli, record); err != nil {
		return err
	}
	options := engine.ApplyOptions{PlanFile: a.planDir.PlanFile(), Flags: planned.Flags, LockTimeout: a.LockTimeout}
	if record.Variables.Ephemeral || cli.DecryptsWithVariables() {
		options.VarFiles = record.Variables.Files
	}
	for _, name := range record.Variables.ChangedSincePlan() {
		a.warn("TF_VAR_%s differs between plan and apply, and a saved plan keeps its own value. Declare it with ephemeral = true to give each phase its own.", name)
	}
	kept, err := a.storage.kept(planned.Source.Repo, planned.Stack)
	if err != nil {
		return err
	}
	if record.State.Local == nil {
		if err := kept.CheckNotStranded(ctx); err != nil {
			return err
		}
		err := a.applyWithJobs(ctx, cli, source, record, options)
		a.states.noteStateAfter(ctx, cli, record, err)
		return err
	}
	end, err := kept.BeginApply(ctx, *record.State.Local)
	if errors.Is(err, localstate.ErrChanged) {
		return outdated("%v", err)
	}
	if err != nil {
		return err
	}
	options.StateFile = kept.Path()
	sandbox.Lend(filepath.Dir(kept.Path()))
	err = a.applyWithJobs(ctx, cli, source, record, options)
	if keepErr := end(); keepErr != nil {
		if unsaved, ok := errors.AsType[*unsavedError](err); ok {
			return &unsavedError{line: unsaved.line, details: errors.Join(keepErr, unsaved.details)}
		}
		return &unsavedError{line: "the local state was not saved whole", details: errors.Join(keepErr, err)}
	}
	_ = a.storage.flush() // No result is stored without the state.
	a.states.noteStateAfter(ctx, cli, record, err)
	return err
}

func (a *applier) applyPlan(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord, options engine.ApplyOptions) error {
	info, err := os.Stat(options.PlanFile)
	if err != nil {
		return errNoPlan
	}
	defer os.Remove(a.planDir.Reserve())
	size := min(minReserve+reservePerZipped*info.Size(), maxReserve)
	if err := errors.Join(a.planDir.GuardErroredState(source.Dir()), disk.Reserve(a.planDir.Reserve(), size)); err != nil {
		return failure.Wrap(err, "cannot set aside room for the state, so nothing was applied")
	}

	writer, err := a.beginJournal(ctx, cli, record, options)
	if err != nil {
		return err
	}
	a.clock.enter("apply")
	note, endProgress := a.beginProgress(record.Steps)
	defer endProgress()
	others := options.OnEvent
	options.OnEvent = func(event engine.Event) {
		others(event)
		note(event)
	}
	applied, err := a.applyJournalled(ctx, cli, writer, options)
	errored := filepath.Join(source.Dir(), rundir.ErroredState)
	if applied.Dump != nil {
		_ = os.Remove(a.planDir.Reserve()) // The write reports any lack of room.
		if dumpErr := disk.WriteFile(errored, applied.Dump); dumpErr != nil {
			return &unsavedError{line: "the state could be saved neither to the backend nor to disk", details: errors.Join(dumpErr, err)}
		}
	}
	switch {
	case disk.Exists(errored):
		name, relErr := filepath.Rel(a.DataDir, errored)
		if a.Leased {
			name = a.planDir.Named().SavedErroredState()
			_ = a.storage.flush() // No result is stored without it.
		}
		return &unsavedError{
			line:    "the backend did not take the state, which is kept as " + name + " in " + a.storage.keptIn(),
			details: errors.Join(err, relErr, disk.Sync(errored)),
		}
	case applied.Unsaved:
		return &unsavedError{line: "the engine did not end in order, so its state may not be saved", details: err}
	}
	return err
}

// answerGrace is how long providers may go on with the changes of an engine that has died.
const answerGrace = 30 * time.Second

// beginJournal puts on disk all that a recovery needs to know of the plan.
func (a *applier) beginJournal(ctx context.Context, cli *engine.CLI, record planRecord, options engine.ApplyOptions) (*journal.Writer, error) {
	plan, err := cli.ShowSaved(ctx, options.PlanFile, record.Variables.Files)
	if err != nil {
		return nil, failure.Wrap(err, "cannot read the saved plan, so nothing was applied; plan again")
	}
	a.applying = plan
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
	if err := a.storage.flush(); err != nil {
		return nil, failure.Wrap(err, "cannot secure the state, so nothing was applied")
	}
	setup := journal.Setup{Share: a.storage.flushJournal, Plan: record.Steps.WithValues(plan), Masker: a.log.Masker(), Header: journal.Header{
		Run: a.Spec.ID, EngineVersion: cli.Binary().Version, Jobs: record.Jobs,
		Base: bytes.TrimSpace(base), Refreshed: journal.Refreshed(options.PlanFile),
	}}
	for _, p := range record.Relay.Packages {
		setup.Relayed = append(setup.Relayed, p.Address)
	}
	err = cli.WithVarFiles(record.Variables.Files, record.Variables.Constants, func() error {
		key, holder := journal.NewKey()
		sealed, encrypted, err := cli.Encrypt(ctx, holder, a.spareBackend())
		if encrypted {
			setup.Key, setup.Header.SealedKey = key, sealed
		}
		return err
	})
	if err != nil {
		return nil, failure.Wrap(err, "cannot encrypt the apply's journal, so nothing was applied; check the stack's key provider, and plan again")
	}
	writer, err := journal.Create(a.dir.Journal(), setup)
	if err != nil {
		return nil, failure.Wrap(err, "cannot begin the apply's journal, so nothing was applied")
	}
	return writer, nil
}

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
func (a *applier) applyJournalled(ctx context.Context, cli *engine.CLI, writer *journal.Writer, options engine.ApplyOptions) (engine.Applied, error) {
	if a.providers.relay != nil {
		// As the last observer, it learns of the others' objections to an answer.
		a.providers.relay.Observe(writer)
	}
	options.Plan, options.Relayed = a.applying, writer.Relayed()
	others := options.OnEvent
	options.OnEvent = func(event engine.Event) {
		writer.Note(event)
		others(event)
	}
	options.OnExit = func() {
		grace, cancel := context.WithTimeout(ctx, answerGrace)
		defer cancel()
		writer.Exited(grace, func(calls int) {
			a.log.Printf("the engine is gone; waiting up to %s for providers to answer (changes under way: %d)", answerGrace, calls)
		})
	}
	applied, err := cli.Apply(ctx, options)

	unanswered, journalErr := writer.Close()
	if journalErr != nil {
		a.log.Printf("writing the journal: %v", journalErr)
		a.warn("The apply's journal is incomplete, because it could not be written; see the log.")
	}
	if err != nil && !applied.Unsaved && len(unanswered) > 0 {
		a.result.Orphans = unanswered
		for _, orphan := range unanswered {
			a.log.Printf("no answer came to the create of %s, so the object may exist although the state lacks it", orphan.Addresses[0])
		}
	}
	return applied, err
}

// beginProgress cannot fail the apply either.
func (a *applier) beginProgress(plan *journal.Plan) (note func(engine.Event), end func()) {
	file, err := os.OpenFile(a.dir.Progress(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		a.log.Printf("cannot store the apply's progress for its page: %v", err)
		return func(engine.Event) {}, func() {}
	}
	var steps []progress.Step
	if plan != nil {
		for _, planned := range plan.Changes {
			for _, action := range planned.Change.Actions {
				if action == tfjson.ActionCreate || action == tfjson.ActionUpdate || action == tfjson.ActionDelete {
					steps = append(steps, progress.Step{Address: planned.Address, Action: string(action)})
				}
			}
		}
	}
	return progress.Begin(file, steps, a.log.Masker().Mask), func() { _ = file.Close() }
}

// jobsApply is the apply of a plan, seen from its one-shot jobs.
type jobsApply struct {
	*applier
	cli    *engine.CLI
	record planRecord
	watch  *jobwatch.Watch

	mu sync.Mutex
	// doubted is set once a job could not be checked.
	doubted bool
}

// applyWithJobs applies the plan, and puts what came of its jobs in the result however it ends.
func (a *applier) applyWithJobs(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord, options engine.ApplyOptions) error {
	jobs := &jobsApply{applier: a, cli: cli, record: record, watch: jobwatch.New(record.Jobs)}
	varFiles, err := jobs.prepareChecks(ctx)
	if err != nil {
		return failure.Wrap(err, "cannot prepare to check the plan's jobs, so nothing was applied")
	}
	options.OnEvent = jobs.watch.Note
	err = a.applyPlan(ctx, cli, source, record, options)
	_, unsaved := errors.AsType[*unsavedError](err)

	switch unchecked := jobs.watch.Unchecked(); {
	case len(unchecked) == 0:
	case !cli.CanRefreshOnly():
		jobs.doubt("the jobs", errors.New("it takes Terraform 0.15.4 or later"))
	case unsaved:
		jobs.doubt("the jobs", errors.New("the state may lack them"))
	default:
		vanished, err := cli.Vanished(ctx, unchecked, options.StateFile, varFiles)
		jobs.watch.NoteVanished(vanished...)
		if err != nil {
			jobs.doubt("the jobs", err)
		}
	}
	jobs.report(err == nil)

	if vanished := jobs.watch.Vanished(); len(vanished) > 0 && !unsaved {
		return failure.Wrap(err, "%s vanished before its end was seen, so its outcome is unknown; check what it did, and plan with --jobs to run it again. "+
			"A job that removes itself needs a time-to-live of a minute or more", strings.Join(vanished, ", "))
	}
	return err
}

// prepareChecks has the relay check the jobs that it can, and returns the variables with which to refresh the others.
func (a *jobsApply) prepareChecks(ctx context.Context) (varFiles []string, err error) {
	inputs := a.record.Variables
	// Terragrunt gives an apply of a saved plan none of its -var options.
	lacksVariables := a.record.Unit != nil && !inputs.Ephemeral
	if !a.watch.Runs() || a.providers.relay == nil && !lacksVariables {
		return inputs.Files, nil
	}
	plan, err := a.cli.ShowSaved(ctx, a.planDir.PlanFile(), inputs.Files)
	if err != nil {
		return nil, err
	}
	if lacksVariables {
		file := filepath.Join(a.planDir.Work(), "planned.tfvars.json")
		return []string{file}, writeVariables(file, plan)
	}
	relayed := func(provider string) bool {
		return slices.ContainsFunc(a.record.Relay.Packages, func(p providers.Package) bool { return p.Address == provider })
	}
	a.providers.relay.Observe(a.watch.Checker(plan.ResourceChanges, relayed, a.doubt))
	return inputs.Files, nil
}

func writeVariables(file string, plan *tfjson.Plan) error {
	values := map[string]any{}
	for name, variable := range plan.Variables {
		values[name] = variable.Value
	}
	return disk.WriteJSON(file, values)
}

// doubt can be called from the relay's goroutines.
func (a *jobsApply) doubt(what string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doubted = true
	cause, _, _ := strings.Cut(err.Error(), "\n")
	a.log.Printf("cannot check %s after the create: %s", what, cause)
}

// report fills the result. whole says that all of the plan was applied.
func (a *jobsApply) report(whole bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.doubted {
		a.warn("Sluice could not check that the jobs still existed when they ended, and takes the provider's word for their success; see the log.")
	}
	a.result.Jobs = a.watch.Records()
	for _, job := range a.result.Jobs {
		if whole && job.Outcome == stack.JobFailed {
			a.warn("A provisioner of %s failed, so the job is not on record as done, although on_failure let the apply go on.", job.Address)
		}
	}
	removed := a.watch.Removed(whole)
	if planned := a.record.Spec; whole && planned.Flags.Destroy && len(planned.Flags.Targets) == 0 {
		for _, job := range planned.Jobs {
			removed = append(removed, job.Address)
		}
	}
	a.result.RemovedJobs = slices.Compact(slices.Sorted(slices.Values(removed)))
}
