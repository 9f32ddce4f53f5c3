package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
)

// runSupervisor hands the run's lock to the child, so that at no moment between
// the decision to start and the child's end can the run be taken for dead.
func (s *Slot) runSupervisor(ctx context.Context, dir rundir.Dir, j job, life *disk.Lock) error {
	e := s.executor
	j.Secrets = e.config.secrets()
	input, err := json.Marshal(j)
	if err != nil {
		return err
	}
	defer dir.FreeRoom()
	if err := dir.HoldRoom(); err != nil {
		return err
	}
	// A pipe would break when the server exits.
	stderr, err := os.OpenFile(dir.SupervisorOutput(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer stderr.Close()

	argv := append(slices.Clone(e.config.Supervisor), dir.Path())
	cmd := exec.CommandContext(context.WithoutCancel(ctx), argv[0], argv[1:]...)
	cmd.Env = append(slices.Clone(e.environ), process.MarkVariable+"="+dir.Mark())
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), stderr
	cmd.ExtraFiles = []*os.File{life.File()}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	exited := func() {}
	if s.leased == nil {
		err = cmd.Start()
	} else {
		exited, err = s.leased.start(ctx, cmd)
	}
	if err != nil {
		return fmt.Errorf("starting it: %w", err)
	}
	defer exited()
	e.watch(s.turn, dir, cmd.Process.Pid)
	if err := cmd.Wait(); err != nil {
		process.KillOrphans(cmd.Process.Pid)
		e.clearUpAfter(dir)
		// On a full disk it could not write down why.
		return disk.Blame(err, dir.Path())
	}
	return errors.New("it was told to stop")
}
