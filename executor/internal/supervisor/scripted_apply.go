package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// disorder is what an engine, or the program that ran it, says of a state that may not be saved.
var disorder = regexp.MustCompile(`Failed to persist state|Failed to save state|Two interrupts received|(TERRAFORM|OPENTOFU) CRASH|^\s*signal: killed$|^Killed$|: line \d+: +\d+ Killed `)

// apply runs an apply stage whose run steps do the applying. There is no
// journal, so a mark keeps the directory until they are known to have ended in order.
func (a *scriptedApply) apply(ctx context.Context, builtIn func(stack.Step) error) error {
	record := a.record
	// Steps need not write a plan file.
	if checksum, err := disk.Checksum(a.planDir.PlanFile()); record.Checksum != "" && (err != nil || checksum != record.Checksum) {
		return errors.New("the saved plan has been replaced since it was shown; plan again")
	}
	before := job.StateFiles(a.planDir.Checkout())
	if err := errors.Join(disk.Mark(a.planDir.ScriptedApply()), a.storage.flush()); err != nil {
		return failure.Wrap(err, "cannot record the start of the apply")
	}
	unsaved := false
	a.stage.onLine = func(line string) {
		unsaved = unsaved || disorder.MatchString(line)
		a.noteLine(line)
	}
	a.stage.beforeRun = func() error { return a.beforeRun(ctx) }
	a.stage.launcher.check = func(call terragrunt.Call) error { return a.beforeApply(ctx, call) }
	err := a.stage.runStage(ctx, record.Spec.Stack.Workflow.Apply, builtIn)

	kept, keepErr := job.KeepStateFiles(a.planDir, a.storage.keptDir(), a.Spec.ID, before)
	failed, _ := errors.AsType[*process.ShellError](err)
	switch {
	case keepErr != nil:
		return &unsavedError{line: "the steps left a state in the working directory, and it could not be copied", details: errors.Join(keepErr, err)}
	case slices.ContainsFunc(kept, func(name string) bool { return filepath.Base(name) == rundir.ErroredState }):
		return &unsavedError{line: "the backend did not take the state, which is kept in backups/" + a.Spec.ID + " in " + a.storage.keptIn(), details: err}
	case unsaved, failed != nil && failed.Killed:
		return &unsavedError{line: a.stage.step + " did not end in order, so the state may not be saved", details: err}
	// With no known backend, that is most likely the only record of what was applied.
	case len(kept) > 0 && err == nil && record.Basis.State == nil:
		err = &afterError{line: "the steps wrote a state in the working directory, where no later plan finds it; it is kept in backups/" + a.Spec.ID + " in " + a.storage.keptIn() + ", so move it to a remote backend"}
	case len(kept) > 0:
		a.warn("The steps wrote a state in the working directory, where no later plan finds it. It is kept in backups/%s in %s; move it to a remote backend.", a.Spec.ID, a.storage.keptIn())
	}
	if removeErr := os.Remove(a.planDir.ScriptedApply()); removeErr != nil {
		a.log.Printf("cannot release the working directory: %v", removeErr)
	}
	return a.conclude(ctx, err)
}

var applyComplete = regexp.MustCompile(`(?:Apply|Destroy) complete! Resources: (?:\d+ imported, )?(?:(\d+) added, (\d+) changed, )?(\d+) destroyed`)

// scriptedApply holds run steps to what their plan was based on, and follows how far they get.
type scriptedApply struct {
	*gateway
	stage  *workflow
	record planRecord

	// unitErr is why the unit has not been rendered yet, and unitChecked is set once it has been.
	unitErr     error
	unitChecked bool
	// begun is set once the launcher has started an apply, and refused once it may not.
	begun   bool
	refused error
	// call is the first apply in the plan's own directory.
	call *terragrunt.Call
	// whole is set once an engine has said that it made as many changes as were planned.
	whole atomic.Bool
}

func (a *scriptedApply) noteLine(line string) {
	planned, done := a.record.Counts, applyComplete.FindStringSubmatch(line)
	if planned == nil || done == nil {
		return
	}
	if slices.Equal([]string{cmp.Or(done[1], "0"), cmp.Or(done[2], "0"), done[3]}, strings.Fields(fmt.Sprint(planned.Add, planned.Change, planned.Destroy))) {
		a.whole.Store(true)
	}
}

func (a *scriptedApply) beforeRun(ctx context.Context) error {
	// A step may have ignored the launcher's failure.
	if a.refused != nil || a.begun || a.whole.Load() {
		return a.refused
	}
	if a.record.Basis.Rendered && !a.unitChecked {
		var u *unit
		if u, a.unitErr = renderUnit(ctx, a.gateway, a.record.Spec); a.unitErr == nil {
			a.unitChecked = true
			return cmp.Or(u.checkNotExcluded(), u.checkDependencies(a.record.Basis))
		}
	}
	return nil
}

// beforeApply has the very environment in which the engine is about to run.
func (a *scriptedApply) beforeApply(ctx context.Context, call terragrunt.Call) error {
	based := a.record.Basis
	switch {
	case a.refused != nil || a.call != nil || call.Command() == "plan":
		return a.refused
	case a.unitErr != nil:
		a.refused = failure.Wrap(a.unitErr, "Terragrunt cannot render the unit in the apply's environment, so nothing was applied; set what it needs in an env step, and plan again")
	case !a.begun:
		a.refused = a.pins.checkCode(based)
	}
	if a.refused == nil && call.Dir == based.Dir {
		a.call = &call
		a.refused = a.stage.launcher.asCalled(call, func(cli *engine.CLI) error {
			if based.State != nil {
				if found, err := cli.PullState(ctx); err != nil {
					a.log.Printf("cannot read the state, so the engine alone checks that the plan is for it")
				} else if err := based.checkState(found); err != nil {
					return err
				}
			}
			return a.upstreams.checkUpstream(ctx, cli, a.record)
		})
	}
	if stale, ok := errors.AsType[*outdatedError](a.refused); ok && a.begun {
		a.refused = failure.New("%s, and the steps had begun another apply before that one; check what it did, and plan again", stale.what)
	}
	a.begun = a.begun || a.refused == nil
	return a.refused
}

// conclude takes how the steps ended, which was in order.
func (a *scriptedApply) conclude(ctx context.Context, err error) error {
	if a.refused != nil {
		return a.refused
	}
	if a.call != nil {
		_ = a.stage.launcher.asCalled(*a.call, func(cli *engine.CLI) error { // The snapshot is left out.
			a.states.noteStateAfter(ctx, cli, planRecord{}, nil)
			return nil
		})
	}
	switch {
	case err != nil && a.whole.Load():
		return failedAfter(err)
	case err != nil || a.begun:
		return err
	}
	// The steps have started an engine by its path, which only shows afterwards.
	if stale, ok := errors.AsType[*outdatedError](a.pins.checkCode(a.record.Basis)); ok {
		return &afterError{line: stale.what + ", and the steps may have run that; have them fetch nothing in the apply stage"}
	}
	return nil
}
