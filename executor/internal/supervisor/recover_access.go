package supervisor

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/job"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/executor/internal/terragrunt"
	"github.com/sluice/sluice/internal/stack"
)

// stateAccess reads and writes the apply's state through its engine, which alone
// can decrypt and encrypt it. For a kept state, the engine works on the plan's copy.
type stateAccess struct {
	cli     *engine.CLI
	backend stack.Backend
	// held is nil for a remote backend.
	held     *localstate.Held
	copyPath string
	// keptName is the held state's place, from the data directory.
	keptName string
}

// withState calls use in the apply's directory and environment.
func (c *recovery) withState(ctx context.Context, use func(*stateAccess) error) error {
	if err := c.bringPlan(ctx); err != nil {
		return err
	}
	record, err := disk.ReadJSON[planRecord](c.planDir.PlanRecord())
	planned, asked := record.Spec, c.Spec
	switch {
	case err != nil:
		return failure.Wrap(err, "the apply's working directory is gone or damaged; %s", job.ByHand)
	// The recovery's spec chose the environment sets, and so the credentials.
	case planned.Source.Repo != asked.Source.Repo || planned.Stack.Address() != asked.Stack.Address() || planned.Stack.Workspace != asked.Stack.Workspace:
		return failure.New("the interrupted apply was of another stack; recover that one")
	}
	c.result.State, c.result.LocalState = record.State.ID, record.State.Local != nil
	c.concealInputs(planned.Stack, record.Variables)
	source, err := checkout.Open(c.planDir.Checkout(), planned.Stack.Dir)
	if err != nil {
		return failure.Wrap(err, "the apply's working directory is gone or damaged; %s", job.ByHand)
	}
	if err := c.exportEnvironment(ctx); err != nil {
		return failure.Wrap(err, "cannot set up the apply's environment; correct its environment sets, and recover again")
	}
	cli, err := c.reopenEngine(ctx, source, record)
	if err != nil && c.Leased {
		return err
	}
	if err != nil {
		return failure.Wrap(err, "%s %s, which ran the apply, is gone; put it back and recover again, or %s", record.Binary.Engine, record.Binary.Version, job.ByHand)
	}
	c.useEngine(cli)
	if err := c.repeatApplyVariables(ctx, cli, source, planned.Stack); err != nil {
		return failure.Wrap(err, "cannot set the variables of the apply's workflow; see the log and recover again, or %s", job.ByHand)
	}
	if record.Unit == nil {
		return c.withStateIn(ctx, cli, source, record, use)
	}

	// Terragrunt gives the credentials. Asked for an apply, it would run that command's hooks.
	reached := false
	_, err = c.newUnit(planned, source, record.Unit.Program, cli).drive(ctx, steps{
		args: []string{"state", "pull", terragrunt.Marker},
		init: func(handover) error { return nil },
		main: func(h handover) error {
			if h.dir.Dir() != record.Unit.Dir {
				return errors.New("it chose another working directory than for the apply")
			}
			reached = true
			if err := c.withStateIn(ctx, h.cli, h.dir, record, use); err != nil {
				return err
			}
			return errInspected
		},
	})
	switch {
	case errors.Is(err, errInspected):
		return nil
	case !reached:
		return failure.Wrap(err, "Terragrunt cannot prepare the unit; see the log and recover again, or %s", job.ByHand)
	}
	return err
}

func (c *recovery) withStateIn(ctx context.Context, cli *engine.CLI, dir checkout.Stack, record planRecord, use func(*stateAccess) error) error {
	same, err := c.isSameState(cli, dir, record.Spec, record.State)
	if err != nil || !same {
		return failure.Wrap(err, "the environment leads to another state than the apply's did; restore the backend's variables, and recover again")
	}
	s := &stateAccess{cli: cli, copyPath: record.State.localPath()}
	s.backend, err = backend.Read(dir.Dir())
	// The engine runs no command without its providers.
	err = errors.Join(err, cli.UndoDecrypt(), record.Variables.Restore(),
		cli.ShareVarFiles(record.Variables.Files, record.Variables.Constants), c.resumeRelay(ctx, dir.Dir(), record.Relay))
	if err != nil {
		return failure.Wrap(err, "cannot prepare the apply's engine and providers; see the log and recover again, or %s", job.ByHand)
	}
	if record.State.Local != nil {
		kept, err := c.kept(record.Spec.Source.Repo, record.Spec.Stack)
		if err != nil {
			return err
		}
		if s.held, err = kept.Hold(ctx); err != nil {
			return dataDirFailure(err)
		}
		defer s.held.Release()
		s.keptName, _ = kept.Names()
		if err := s.stage(s.held.Found); err != nil {
			return err
		}
	}
	return use(s)
}

// stage gives the engine a kept state.
func (s *stateAccess) stage(text []byte) error {
	err := os.RemoveAll(s.copyPath)
	if err == nil && len(text) > 0 {
		err = disk.PutFile(s.copyPath, text)
	}
	if err != nil {
		return dataDirFailure(err)
	}
	return nil
}

// pull returns the state in plain form, or nil if there is none.
func (s *stateAccess) pull(ctx context.Context) ([]byte, error) {
	text, err := s.cli.PullState(ctx)
	if err != nil {
		return nil, failure.Wrap(err, "cannot read the state; check the backend and its credentials, and recover again")
	}
	// For a backend that has no state, some engines print a blank one.
	if state, err := parseSnapshot(text); strings.TrimSpace(string(text)) == "" || err == nil && state.Lineage == "" && len(state.Resources) == 0 {
		return nil, nil
	}
	return text, nil
}

// commit makes what the engine has pushed to a kept state's copy the kept state.
func (s *stateAccess) commit() error {
	if s.held == nil {
		return nil
	}
	text, err := os.ReadFile(s.copyPath)
	if err == nil {
		err = s.held.Replace(text)
	}
	if err != nil {
		return dataDirFailure(err)
	}
	return nil
}
