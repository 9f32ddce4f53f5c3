package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/install"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/secret"
)

const (
	defaultCacheLimit  = 20e9
	defaultRunTimeout  = 3 * time.Hour
	defaultStopGrace   = 5 * time.Minute
	defaultLockTimeout = time.Minute
)

// Config sets up an Executor.
type Config struct {
	DataDir string
	// Parallel is how many runs go at once. Zero leaves that to the cores and memory that are free.
	Parallel int
	// MemoryLimit is what this process and its runs may use together, in bytes. Zero
	// means no limit if Parallel is set, and else the cgroup's or the machine's memory.
	MemoryLimit int64
	// Downloads says where missing engines come from.
	Downloads Downloads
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
	GitDir func(context.Context, runspec.Source) (string, error)
	// GitCredential, if set, gives what a run's git gets for private modules.
	GitCredential func(context.Context, runspec.Source) (GitCredential, error)
	Containment   Containment
	// NoRelay has engines start their providers themselves.
	NoRelay bool
	// Conftest is the program that checks policies; empty means the one on the PATH of Environ.
	Conftest string
	// CacheLimit is the size in bytes above which unused engines, providers,
	// modules and source trees are evicted; zero means 20 GB.
	CacheLimit int64
	// RunTimeout stops a run that takes longer; zero means three hours.
	RunTimeout time.Duration
	// StopGrace is how long an interrupted engine has before it is killed; zero means five minutes.
	StopGrace time.Duration
	// LockTimeout is how long an apply waits for the backend's lock; zero means a minute.
	LockTimeout time.Duration
	Logger      *slog.Logger
}

// Downloads are the sources of engines. An empty mirror means the project's own releases.
type Downloads struct {
	TerraformMirror  string `json:"terraform_mirror,omitempty"`
	TofuMirror       string `json:"tofu_mirror,omitempty"`
	TerragruntMirror string `json:"terragrunt_mirror,omitempty"`
	// Keys are armored OpenPGP public keys, trusted beside the built-in ones.
	Keys []string `json:"keys,omitempty"`
}

// Check gives the error for which New would refuse the config. It touches no file.
func (c Config) Check() error {
	_, err := c.withDefaults()
	return err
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
	case c.MemoryLimit < 0:
		return c, errors.New("the memory limit cannot be negative")
	case min(c.RunTimeout, c.StopGrace, c.LockTimeout) < 0:
		return c, errors.New("a run's time limits cannot be negative")
	}
	if err := install.Sources(c.Downloads).Validate(); err != nil {
		return c, err
	}
	for i, set := range c.EnvSets {
		if err := set.validate(c.secrets()); err != nil {
			return c, fmt.Errorf("environment set %d: %w", i+1, err)
		}
	}
	c.CacheLimit = cmp.Or(c.CacheLimit, defaultCacheLimit)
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

func (c Config) getenv(name string) string {
	for _, entry := range slices.Backward(c.Environ) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
