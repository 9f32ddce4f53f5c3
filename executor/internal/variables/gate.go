package variables

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/suggest"
)

// Gate is the variable of a stack's one-shot jobs, in a var file of its own.
// The zero Gate is none, and does nothing.
type Gate struct{ name, file string }

// AddGate puts the variable, set to false, above all other sources. An apply
// that passes Files again finds the value that was set last.
func (in *Inputs) AddGate(dir string, def stack.Definition, name, file string) error {
	m := readModule(dir, def.Engine)
	if _, declared := m.variables[name]; !declared && !m.incomplete {
		next := "declare it, or correct one_shot.variable in sluice.yaml"
		if near := suggest.Near(name, slices.Collect(maps.Keys(m.variables)), 1); len(near) > 0 {
			next = "did you mean " + near[0] + "?"
		}
		return failure.New("the stack declares no variable %q to gate its one-shot jobs; %s", name, next)
	}
	in.Gate, in.Files = Gate{name: name, file: file}, append(in.Files, file)
	return in.Gate.Set(false)
}

// Set gives the variable its value for the commands that follow.
func (g Gate) Set(enabled bool) error {
	if g.name == "" {
		return nil
	}
	if err := disk.WriteJSON(g.file, map[string]bool{g.name: enabled}); err != nil {
		return failure.Wrap(err, "cannot write the stack's variables")
	}
	return nil
}
