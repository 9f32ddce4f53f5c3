package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/textfile"
)

func (o *serveOptions) executorConfig(environ []string) (executor.Config, error) {
	self, err := os.Executable()
	config := executor.Config{
		Parallel: o.Parallel, MemoryLimit: int64(o.MemoryLimit), CacheLimit: int64(o.CacheLimit), NoRelay: !o.ProviderRelay,
		RunTimeout: o.RunTimeout, Supervisor: []string{self, "supervise"}, Environ: environ, EnvSets: o.envSets(),
		Downloads: executor.Downloads{TerraformMirror: o.TerraformMirror, TofuMirror: o.TofuMirror, TerragruntMirror: o.TerragruntMirror},
	}
	if err != nil || o.EngineKeyFile == "" {
		return config, err
	}
	keys, err := textfile.Read(o.EngineKeyFile)
	if err != nil {
		return config, fmt.Errorf("--engine-key-file: %w", err)
	}
	config.Downloads.Keys = []string{string(keys)}
	return config, nil
}

// envSet is an entry of env in the server's config file.
type envSet struct {
	Repos   []string          `yaml:"repos"`
	Stacks  []string          `yaml:"stacks"`
	Phases  []executor.Op     `yaml:"phases"`
	Values  map[string]string `yaml:"values"`
	Command []string          `yaml:"command"`
}

func (o *serveOptions) envSets() []executor.EnvSet {
	var sets []executor.EnvSet
	for _, entry := range o.Env {
		set := executor.EnvSet{Repos: entry.Repos, Stacks: entry.Stacks, Phases: entry.Phases, Command: entry.Command}
		for _, name := range slices.Sorted(maps.Keys(entry.Values)) {
			set.Values = append(set.Values, stack.Setting{Name: name, Value: entry.Values[name]})
		}
		sets = append(sets, set)
	}
	return sets
}
