package supervisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/sandbox"
)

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

func (r *run) apply(ctx context.Context) (err error) {
	if err := r.bringPlan(ctx); err != nil {
		return err
	}
	r.clock.enter("checkout")
	record, err := r.spendPlan()
	if err != nil {
		return err
	}
	defer func() {
		if _, unsaved := errors.AsType[*unsavedError](err); unsaved {
			r.result = job.WithJournal(r.result, r.dir, disk.Exists(r.planDir.ErroredState()))
		}
		// The state has changed, and those who wait on it must hear of that.
		if after, failed := errors.AsType[*afterError](err); failed {
			r.result.FailedAfter, err = r.log.Clean(after.line), nil
			r.log.Printf("the plan was applied, but %s", after.line)
		}
		_, r.result.Outdated = errors.AsType[*outdatedError](err)
	}()
	planned := record.Spec
	r.result.State, r.result.LocalState, r.result.Resources = record.State.ID, record.State.Local != nil, record.Resources
	r.concealInputs(planned.Stack, record.Variables)
	// An apply cannot be made again, so nothing may refuse its writes.
	if err := r.fillCheckout(ctx); err != nil {
		return err
	}
	source, err := checkout.Open(r.planDir.Checkout(), planned.Stack.Dir)
	if err != nil {
		return err
	}
	r.clock.enter("environment")
	if err := r.exportEnvironment(ctx); err != nil {
		return err
	}
	r.clock.enter("engine")
	cli, err := r.reopenEngine(ctx, source, record)
	if err != nil {
		return err
	}
	r.useEngine(cli)
	r.learnUpstreamOutputs(ctx, cli, planned)
	if planned.Stack.Workflow != nil {
		return r.applyWorkflow(ctx, cli, source, record)
	}
	if record.Unit != nil {
		return r.applyUnit(ctx, cli, source, record)
	}
	return r.applyIn(ctx, cli, source, record)
}

// applyIn applies the plan in the directory where it was made.
func (r *run) applyIn(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord) error {
	r.clock.enter("prepare")
	planned := record.Spec
	switch same, err := r.isSameState(cli, source, planned, record.State); {
	case err != nil:
		return err
	case !same:
		return errors.New("the apply's environment leads to another state than the plan's did; give both phases the same backend variables, and plan again")
	}
	switch checksum, err := disk.Checksum(r.planDir.PlanFile()); {
	case err != nil:
		return errNoPlan
	case record.Checksum != "" && checksum != record.Checksum:
		return errors.New("the saved plan has been replaced since it was shown; plan again")
	}
	if err := r.checkCode(record.Basis); err != nil {
		return err
	}
	// A data source can be put off until the apply, and then reads the present state.
	if err := r.copyUpstreamStates(ctx, planned, record.State.localPath()); err != nil {
		return err
	}

	if err := r.resumeRelay(ctx, source.Dir(), record.Relay); err != nil {
		return err
	}

	if err := r.checkUpstream(ctx, cli, record); err != nil {
		return err
	}
	options := engine.ApplyOptions{PlanFile: r.planDir.PlanFile(), Flags: planned.Flags, LockTimeout: r.LockTimeout}
	if record.Variables.Ephemeral || cli.DecryptsWithVariables() {
		options.VarFiles = record.Variables.Files
	}
	for _, name := range record.Variables.ChangedSincePlan() {
		r.warn("TF_VAR_%s differs between plan and apply, and a saved plan keeps its own value. Declare it with ephemeral = true to give each phase its own.", name)
	}
	kept, err := r.kept(planned.Source.Repo, planned.Stack)
	if err != nil {
		return err
	}
	if record.State.Local == nil {
		if err := kept.CheckNotStranded(ctx); err != nil {
			return err
		}
		err := r.applyWithJobs(ctx, cli, source, record, options)
		r.noteStateAfter(ctx, cli, record, err)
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
	err = r.applyWithJobs(ctx, cli, source, record, options)
	if keepErr := end(); keepErr != nil {
		if unsaved, ok := errors.AsType[*unsavedError](err); ok {
			return &unsavedError{line: unsaved.line, details: errors.Join(keepErr, unsaved.details)}
		}
		return &unsavedError{line: "the local state was not saved whole", details: errors.Join(keepErr, err)}
	}
	_ = r.flush() // No result is stored without the state.
	r.noteStateAfter(ctx, cli, record, err)
	return err
}

// spendPlan uses the plan up, whatever comes of the apply.
func (r *run) spendPlan() (planRecord, error) {
	record, err := disk.ReadJSON[planRecord](r.planDir.PlanRecord())
	planned, asked := record.Spec, r.Spec
	switch {
	case r.planDir.Spent():
		return record, job.ErrSpent
	case errors.Is(err, fs.ErrNotExist):
		return record, errNoPlan
	case err != nil:
		return record, failure.Wrap(err, "cannot read the saved plan; plan again")
	// The apply's spec chose the environment sets, and so the credentials.
	case planned.Source.Repo != asked.Source.Repo || planned.Stack.Address() != asked.Stack.Address() || planned.Stack.Workspace != asked.Stack.Workspace:
		return record, errors.New("the saved plan is for another stack; plan again")
	case planned.ReadOnly:
		return record, errors.New("the saved plan is read-only; plan again")
	case record.Unit != nil && len(record.Unit.Mocked) > 0:
		return record, failure.New("the plan was made from the mock outputs of %s; apply what it depends on, and plan again", strings.Join(record.Unit.Mocked, ", "))
	}
	if err = r.planDir.Spend(); err == nil {
		err = r.flush()
	}
	if err != nil {
		return record, failure.Wrap(err, "cannot record the start of the apply")
	}
	return record, nil
}

func (r *run) applyPlan(ctx context.Context, cli *engine.CLI, source checkout.Stack, record planRecord, options engine.ApplyOptions) error {
	info, err := os.Stat(options.PlanFile)
	if err != nil {
		return errNoPlan
	}
	defer os.Remove(r.planDir.Reserve())
	size := min(minReserve+reservePerZipped*info.Size(), maxReserve)
	if err := errors.Join(r.planDir.GuardErroredState(source.Dir()), disk.Reserve(r.planDir.Reserve(), size)); err != nil {
		return failure.Wrap(err, "cannot set aside room for the state, so nothing was applied")
	}

	writer, err := r.beginJournal(ctx, cli, record, options)
	if err != nil {
		return err
	}
	r.clock.enter("apply")
	note, endProgress := r.beginProgress(record.Steps)
	defer endProgress()
	others := options.OnEvent
	options.OnEvent = func(event engine.Event) {
		others(event)
		note(event)
	}
	applied, err := r.applyJournalled(ctx, cli, writer, options)
	errored := filepath.Join(source.Dir(), rundir.ErroredState)
	if applied.Dump != nil {
		_ = os.Remove(r.planDir.Reserve()) // The write reports any lack of room.
		if dumpErr := disk.WriteFile(errored, applied.Dump); dumpErr != nil {
			return &unsavedError{line: "the state could be saved neither to the backend nor to disk", details: errors.Join(dumpErr, err)}
		}
	}
	switch {
	case disk.Exists(errored):
		name, relErr := filepath.Rel(r.DataDir, errored)
		if r.Leased {
			name = r.planDir.Named().SavedErroredState()
			_ = r.flush() // No result is stored without it.
		}
		return &unsavedError{
			line:    "the backend did not take the state, which is kept as " + name + " in " + r.keptIn(),
			details: errors.Join(err, relErr, disk.Sync(errored)),
		}
	case applied.Unsaved:
		return &unsavedError{line: "the engine did not end in order, so its state may not be saved", details: err}
	}
	return err
}
