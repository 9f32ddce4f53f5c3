package executor

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/executor/internal/measure"
	"github.com/sluice/sluice/executor/internal/rundir"
	"github.com/sluice/sluice/executor/internal/schedule"
	"github.com/sluice/sluice/internal/runspec"
)

const (
	historyFile = "usage.json"
	// historyInterval spaces out the writes of the history while runs follow each other.
	historyInterval = 10 * time.Second
	// usableTenths of a limit that the kernel enforces leave room for the programs' own pages.
	usableTenths = 9
)

func newScheduler(c Config) (*schedule.Scheduler, *schedule.History) {
	history, err := schedule.LoadHistory(filepath.Join(c.DataDir, historyFile))
	if err != nil {
		c.Logger.Warn("cannot read what earlier runs used, so it is measured anew", "error", err)
	}
	host := measure.Host()
	limits := schedule.Limits{Runs: c.Parallel, Memory: c.MemoryLimit}
	if !measure.Available() {
		limits.Runs = cmp.Or(limits.Runs, host.Cores())
		return schedule.New(limits, history, nil), history
	}
	if c.Parallel == 0 {
		limits.Cores = host.Cores()
		limits.Memory = cmp.Or(limits.Memory, host.Memory()/10*usableTenths)
	}
	return schedule.New(limits, history, new(measure.Meter).Trees), history
}

func requestOf(spec runspec.Spec) schedule.Request {
	return schedule.Request{
		ID: spec.ID, Group: spec.Group, State: spec.State, Apply: spec.Op.ChangesState(),
		Repo: spec.Source.Repo, Stack: spec.Stack.Address(), Background: spec.Background,
	}
}

// watch has a supervisor measured, by this server and by one that adopts it.
func (e *Executor) watch(turn *schedule.Turn, dir rundir.Dir, supervisor int) {
	turn.Watch(supervisor)
	if err := noteSupervisor(dir, supervisor); err != nil {
		e.config.Logger.Warn("cannot note a supervisor's process id", "dir", dir.Path(), "error", err)
	}
}

// watchAdopted leaves a supervisor whose id was not noted, or is now another's, to count as busy.
func watchAdopted(turn *schedule.Turn, dir rundir.Dir) {
	if supervisor := notedSupervisor(dir); supervisor.Alive() {
		turn.Watch(supervisor.PID)
	}
}

func (e *Executor) saveHistory() {
	interval := historyInterval
	if e.scheduler.Idle() {
		interval = 0
	}
	if err := e.history.Save(interval); err != nil {
		e.config.Logger.Warn("cannot store what runs used", "error", err)
	}
}
