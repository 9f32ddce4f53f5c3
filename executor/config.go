package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sluice/sluice/internal/secret"
)

const (
	defaultRunTimeout  = 3 * time.Hour
	defaultStopGrace   = 5 * time.Minute
	defaultLockTimeout = time.Minute
)

// Config sets up an Executor.
type Config struct {
	DataDir string
	// Parallel is the most runs at once; zero means one for each core.
	Parallel int
	// Supervisor is a command that calls Supervise with its last argument. The
	// executor appends that argument.
	Supervisor []string
	// Environ is the server's environment. Runs get it without SLUICE_*,
	// ATLANTIS_* and the variables that hold one of Secrets.
	Environ []string
	// Secrets are the server's own. No run is given them.
	Secrets []secret.Value
	// EnvSets apply in order, so a later one wins.
	EnvSets []EnvSet
	// GitDir gives a local git directory that holds the source's commit, which
	// need not be on a branch.
	GitDir func(context.Context, Source) (string, error)
	// RunTimeout stops a run that takes longer; zero means three hours.
	RunTimeout time.Duration
	// StopGrace is how long an interrupted engine has before it is killed; zero means five minutes.
	StopGrace time.Duration
	// LockTimeout is how long an apply waits for the backend's lock; zero means a minute.
	LockTimeout time.Duration
	Logger      *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.DataDir == "":
		return c, errors.New("the executor needs a data directory")
	case len(c.Supervisor) == 0:
		return c, errors.New("the executor needs a supervisor command")
	case c.GitDir == nil:
		return c, errors.New("the executor needs a source of git directories")
	case c.Parallel < 0:
		return c, errors.New("the number of parallel runs cannot be negative")
	case min(c.RunTimeout, c.StopGrace, c.LockTimeout) < 0:
		return c, errors.New("a run's time limits cannot be negative")
	}
	for i, set := range c.EnvSets {
		if err := set.validate(c.secrets()); err != nil {
			return c, fmt.Errorf("environment set %d: %w", i+1, err)
		}
	}
	c.Parallel = cmp.Or(c.Parallel, runtime.GOMAXPROCS(0))
	c.RunTimeout = cmp.Or(c.RunTimeout, defaultRunTimeout)
	c.StopGrace = cmp.Or(c.StopGrace, defaultStopGrace)
	c.LockTimeout = cmp.Or(c.LockTimeout, defaultLockTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	var err error
	c.DataDir, err = filepath.Abs(c.DataDir)
	return c, err
}

func (c Config) secrets() []string {
	var values []string
	for _, value := range c.Secrets {
		values = append(values, value.Reveal())
	}
	return values
}
