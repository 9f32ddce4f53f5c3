package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice/sluice/internal/stack"
)

// Workflows are the value of a workflows key, sorted by name.
type Workflows []stack.Workflow

// Find gives the workflow of that name, or nil.
func (ws Workflows) Find(name string) *stack.Workflow {
	if i := slices.IndexFunc(ws, func(w stack.Workflow) bool { return w.Name == name }); i >= 0 {
		return &ws[i]
	}
	return nil
}

// Names lists the workflows.
func (ws Workflows) Names() []string {
	var names []string
	for _, w := range ws {
		names = append(names, w.Name)
	}
	return names
}

func (ws *Workflows) decodeNode(n *node, key string) *Error {
	for _, p := range n.pairs {
		switch {
		case p.key == "" || strings.ContainsFunc(p.key, unicode.IsControl):
			return errorAt(p.line, "%q is not a valid name for a workflow", p.key)
		case p.value.kind == listNode && hasKey[stages](p.key):
			return errorAt(p.line, "%s is a stage; put it under a workflow's name", p.key)
		case p.value.kind == nullNode:
			return errorAt(p.line, "the workflow %q has no stages; indent them below it, or write {} for the default ones", p.key)
		}
	}
	var written map[string]stages
	if err := decode(n, key, reflect.ValueOf(&written).Elem()); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		p, _ := n.find(name)
		w, err := written[name].workflow(name, p.line)
		if err != nil {
			return err
		}
		*ws = append(*ws, w)
	}
	return nil
}

// stages are a workflow as it is written. A nil one has its default.
type stages struct {
	Plan    []step `yaml:"plan"`
	Apply   []step `yaml:"apply"`
	Import  []step `yaml:"import"`
	StateRm []step `yaml:"state_rm"`
}

func (s stages) workflow(name string, line int) (stack.Workflow, *Error) {
	w := stack.Workflow{Name: name}
	for _, stage := range []struct {
		own     stack.StepKind
		written []step
		into    *[]stack.Step
	}{
		{stack.StepPlan, s.Plan, &w.Plan}, {stack.StepApply, s.Apply, &w.Apply},
		{stack.StepImport, s.Import, &w.Import}, {stack.StepStateRm, s.StateRm, &w.StateRm},
	} {
		if err := checkStage(stage.own, stage.written); err != nil {
			return w, err
		}
		*stage.into = stepsOf(stage.own, stage.written)
	}
	if i := slices.IndexFunc(w.Apply, readsPlan); i >= 0 && !slices.ContainsFunc(w.Plan, mayWritePlan) {
		return w, errorAt(line, "the workflow %q has a built-in %s, which needs a plan file; give its plan stage a plan step, or a run step that writes $PLANFILE", name, w.Apply[i].Kind)
	}
	return w, nil
}

func readsPlan(s stack.Step) bool    { return s.Kind == stack.StepApply || s.Kind == stack.StepShow }
func mayWritePlan(s stack.Step) bool { return s.Kind == stack.StepPlan || s.Kind == stack.StepRun }

// stepsOf spells out a stage, which is named for its own built-in step.
func stepsOf(own stack.StepKind, written []step) []stack.Step {
	switch {
	case written == nil && own == stack.StepApply:
		return []stack.Step{{Kind: own}}
	case written == nil:
		return []stack.Step{{Kind: stack.StepInit}, {Kind: own}}
	}
	steps := []stack.Step{}
	for _, s := range written {
		steps = append(steps, s.Step)
	}
	return steps
}

func checkStage(own stack.StepKind, steps []step) *Error {
	seen := map[stack.StepKind]bool{}
	for _, s := range steps {
		switch kind := s.Kind; {
		case kind == stack.StepRun || kind == stack.StepEnv || kind == stack.StepMultiEnv:
		case seen[kind]:
			return errorAt(s.line, "the %s stage has %s twice; keep one", own, kind)
		case kind == stack.StepInit:
			if seen[own] || seen[stack.StepShow] {
				return errorAt(s.line, "init must come before the other built-in steps of the %s stage", own)
			}
		case kind == stack.StepShow:
			if own != stack.StepPlan && own != stack.StepApply {
				return errorAt(s.line, "show needs a plan file, which the %s stage does not have", own)
			}
			if own == stack.StepPlan && !seen[own] && !seen[stack.StepRun] {
				return errorAt(s.line, "show must come after the step that writes the plan")
			}
		case kind != own:
			return errorAt(s.line, "the %s step belongs in the %[1]s stage, not in %s", kind, own)
		case own == stack.StepPlan && seen[stack.StepShow]:
			return errorAt(s.line, "plan must come before show")
		}
		seen[s.Kind] = true
	}
	return nil
}

// Choice is the workflow that a stack asks for. The zero value is the built-in steps.
type Choice struct {
	Name string
	// Pinned means that the server's config made it, and not the repository's.
	Pinned bool
	// Line is where the repository's config makes it.
	Line int
	// File is that config, where it is not Filename.
	File string
}
