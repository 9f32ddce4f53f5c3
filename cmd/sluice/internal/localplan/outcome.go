package localplan

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/stack"
)

// Status is where a stack stands after its plan.
type Status string

// The statuses.
const (
	Unchanged Status = "no changes"
	Changed   Status = "changes"
	// Waiting means that no final plan can be made until WaitsFor are applied.
	Waiting   Status = "waits"
	Removed   Status = "removed"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Outcome is what came of one stack.
type Outcome struct {
	Name, Dir string
	Status    Status
	WaitsFor  []string
	// Plan is nil if none was made. That of a Waiting stack is a preview.
	Plan *runspec.PlanResult
	// Error says why a stack Failed, or why a Waiting one has no preview.
	Error    string
	Warnings []string
}

func (o Outcome) changesOutputs() bool { return o.Plan != nil && o.Plan.Counts.Outputs > 0 }

func outcomeOf(s impact.Stack, result runspec.Result) Outcome {
	o := Outcome{Name: s.Name, Dir: s.Dir, Plan: result.Plan, Error: result.Error, Warnings: slices.Concat(s.Warnings, result.Warnings)}
	switch {
	case result.Outcome == runspec.Cancelled:
		o.Status, o.Error = Cancelled, ""
	case result.Plan == nil:
		o.Status = Failed
	case result.Plan.Changes:
		o.Status = Changed
	default:
		o.Status = Unchanged
	}
	return o
}

// withWaitingOthers adds the stacks that were not planned, but read outputs that will change.
func withWaitingOthers(planned []Outcome, others []impact.Stack) []Outcome {
	changing := map[string]bool{}
	for _, o := range planned {
		changing[o.Name] = o.changesOutputs()
	}
	all := slices.Clone(planned)
	for _, s := range others {
		if upstream := slices.DeleteFunc(slices.Clone(s.DependsOn), func(name string) bool { return !changing[name] }); len(upstream) > 0 {
			all = append(all, Outcome{Name: s.Name, Dir: s.Dir, Status: Waiting, WaitsFor: upstream})
		}
	}
	slices.SortFunc(all, func(a, b Outcome) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// differencesFromPlanByHand warns where the engine, run in the stack's own
// directory, might have used another state.
func (b *batch) differencesFromPlanByHand(s impact.Stack, result runspec.Result) []string {
	var warnings []string
	engineDir := filepath.Join(b.Root, s.Dir, ".terraform")
	if selected := b.selectedWorkspace(engineDir); selected != "" && selected != s.Workspace && s.Workspace == stack.DefaultWorkspace {
		warnings = append(warnings, fmt.Sprintf("You have selected the workspace %q, but this plan is of %q. Set workspace in %s to plan another.",
			selected, s.Workspace, config.Filename))
	}
	if result.Plan != nil && result.Resources == 0 && result.Plan.Counts.Add > 0 {
		warning := "The state is empty, so this plan creates everything."
		if _, err := os.Stat(filepath.Join(engineDir, "terraform.tfstate")); err == nil {
			warning += " Settings that you gave to init by hand are not used; put them under backend_config in " + config.Filename + "."
		} else if result.LocalState {
			warning += " The stack has no remote backend, so its real state may be on another machine."
		}
		warnings = append(warnings, warning)
	}
	return warnings
}

func (b *batch) selectedWorkspace(engineDir string) string {
	for _, variable := range b.Environ {
		if name, ok := strings.CutPrefix(variable, "TF_WORKSPACE="); ok && name != "" {
			return name
		}
	}
	text, _ := os.ReadFile(filepath.Join(engineDir, "environment")) // There is none until a workspace is selected.
	return strings.TrimSpace(string(text))
}

// missed keeps the left-out paths in a planned stack's directory, or all of them
// if a plan failed. The rest, such as a node_modules elsewhere, would be noise.
func missed(leftOut []string, outcomes []Outcome) []string {
	return slices.DeleteFunc(leftOut, func(name string) bool {
		return !slices.ContainsFunc(outcomes, func(o Outcome) bool {
			return o.Error != "" || o.Dir == "." || strings.HasPrefix(name, o.Dir+"/")
		})
	})
}
