package localplan

import (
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
