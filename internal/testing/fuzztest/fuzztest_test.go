package fuzztest

import (
	"slices"
	"testing"
)

func TestMutationsAreManyAndAlwaysTheSame(t *testing.T) {
	seeds := []string{"stacks:\n  - dir: envs/*\n    workspaces: [dev, prod]\n", "\x12\x03\x0a\x01a\xff\x80"}
	inputs := mutate(seeds)
	if !slices.Equal(inputs, mutate(seeds)) {
		t.Error("two runs differ")
	}
	slices.Sort(inputs)
	if distinct := len(slices.Compact(inputs)); distinct < mutations*3/4 {
		t.Errorf("only %d of %d differ", distinct, mutations)
	}
}
