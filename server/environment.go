package server

import (
	"strings"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/stack"
)

// runEnvironment is what discovery can know of the variables that runs get.
func (c Config) runEnvironment() impact.Environment {
	// A worker has an environment of its own, which is often a copy of the server's.
	env := impact.Environment{Hidden: c.Cluster != nil}
	for _, entry := range c.Executor.Environ {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "SLUICE_") && !strings.HasPrefix(name, "ATLANTIS_") {
			env.Always = append(env.Always, stack.Setting{Name: name, Value: value})
		}
	}
	for _, set := range c.Executor.EnvSets {
		env.Sometimes = append(env.Sometimes, set.Values...)
		env.Hidden = env.Hidden || len(set.Command) > 0
	}
	return env
}
