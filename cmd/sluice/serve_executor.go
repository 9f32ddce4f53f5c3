package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/textfile"
)

func (o *serveOptions) executorConfig(environ []string) (executor.Config, error) {
	self, err := os.Executable()
	config := executor.Config{
		Parallel: o.Parallel, MemoryLimit: int64(o.MemoryLimit), CacheLimit: int64(o.CacheLimit), NoRelay: !o.ProviderRelay,
		Conftest:   o.Conftest,
		RunTimeout: o.RunTimeout, Supervisor: []string{self, "supervise"}, Environ: environ, EnvSets: o.envSets(),
	}
	if err == nil {
		config.Downloads, err = o.downloads()
	}
	if err == nil {
		config.Containment, err = o.containment()
	}
	return config, err
}

func (o *serveOptions) downloads() (executor.Downloads, error) {
	downloads := executor.Downloads{TerraformMirror: o.TerraformMirror, TofuMirror: o.TofuMirror, TerragruntMirror: o.TerragruntMirror}
	if o.EngineKeyFile == "" {
		return downloads, nil
	}
	keys, err := textfile.Read(o.EngineKeyFile)
	if err != nil {
		return downloads, fmt.Errorf("--engine-key-file: %w", err)
	}
	downloads.Keys = []string{string(keys)}
	return downloads, nil
}

// downloadVariables gives the server's download settings to commands that have no flags for them.
func downloadVariables() *serveOptions {
	value := func(flag string) string { return os.Getenv(variableFor(flag)) }
	return &serveOptions{
		TerraformMirror: value("terraform-mirror"), TofuMirror: value("tofu-mirror"), TerragruntMirror: value("terragrunt-mirror"),
		EngineKeyFile: value("engine-key-file"),
	}
}

// envSet is an entry of env in the server's config file.
type envSet struct {
	Repos   []string          `yaml:"repos"`
	Stacks  []string          `yaml:"stacks"`
	Phases  []runspec.Op      `yaml:"phases"`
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
