package executor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/process"
	"github.com/sluice/sluice/executor/internal/rundir"
)

// claimPatience outlasts those who take a dead run's lock only to see that it is free.
const claimPatience = 2 * time.Second

// noteSupervisor does not flush, since no process outlives a power cut.
func noteSupervisor(dir rundir.Dir, pid int) error {
	noted, err := json.Marshal(process.Identify(pid))
	return errors.Join(err, os.WriteFile(dir.SupervisorID(), noted, 0o600))
}

func notedSupervisor(dir rundir.Dir) process.Identity {
	supervisor, _ := disk.ReadJSON[process.Identity](dir.SupervisorID()) // Without it there is still the mark.
	return supervisor
}

// endStrays ends what a dead run left, and gives the processes that may still be
// its own. The caller holds the run's lock.
func endStrays(dir rundir.Dir) (left []int, err error) {
	if left = process.EndStrays(dir.Mark(), notedSupervisor(dir)); len(left) > 0 {
		return left, nil
	}
	return nil, errors.Join(dir.RemoveTemp(), os.RemoveAll(dir.SupervisorID()))
}

func (e *Executor) clearUpAfter(dir rundir.Dir) {
	left, err := endStrays(dir)
	if len(left) > 0 {
		err = fmt.Errorf("the processes %v may be its own, and live on", left)
	}
	if err != nil {
		e.config.Logger.Warn("cannot clear up after a run that died", "dir", dir.Path(), "error", err)
	}
}

// clearUpIfDied is for the holder of the run's lock.
func (e *Executor) clearUpIfDied(dir rundir.Dir) {
	if !disk.Exists(dir.Result()) && disk.Exists(dir.SupervisorID()) {
		e.clearUpAfter(dir)
	}
}

// clearUpUnlessClaimed leaves a run that is being made again to its slot.
func (e *Executor) clearUpUnlessClaimed(dir rundir.Dir) {
	if disk.Exists(dir.Result()) || !disk.Exists(dir.SupervisorID()) || notedSupervisor(dir).Alive() && !dir.Ended() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), claimPatience)
	defer cancel()
	if life, err := dir.Claim(ctx); err == nil {
		defer life.Release()
		e.clearUpIfDied(dir)
	}
}

// clearUpAfterDead sees to the runs that died while no server ran.
func (e *Executor) clearUpAfterDead() error {
	dirs, err := rundir.Unfinished(e.config.DataDir)
	for _, dir := range dirs {
		e.clearUpUnlessClaimed(dir)
	}
	return err
}
