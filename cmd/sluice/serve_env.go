package main

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/executor"
	"github.com/sluice/sluice/internal/stack"
)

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
