package executor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/internal/stack"
)

// openWorkspace sees to it that a remote backend has the stack's workspace. It
// creates one only if the backend's list lacks it, and only for a plan that can
// be applied.
func (r *run) openWorkspace(ctx context.Context, cli *engine.CLI) (absent bool, err error) {
	name := r.Spec.Stack.Workspace
	if name == stack.DefaultWorkspace || cli.Selected() == name {
		return false, nil
	}
	names, err := cli.Workspaces(ctx)
	switch {
	case err != nil:
		return false, err
	case slices.Contains(names, name): // Another run has just created it.
		return false, cli.Select(name)
	case r.Spec.Op == Inspect:
		return true, nil
	case r.Spec.ReadOnly:
		r.warn("The workspace %q does not exist yet, so this plan starts from an empty state.", name)
		return true, cli.Detach(ctx, name, r.dir.StateCopies())
	}
	if unclaimed := r.Spec.unclaimed(names); len(unclaimed) > 0 && !r.Spec.Named {
		return false, r.Spec.doubtWorkspace(unclaimed)
	}
	if err := cli.CreateWorkspace(ctx, name); err != nil {
		// Two pull requests can bring the same new workspace.
		if names, _ := cli.Workspaces(ctx); slices.Contains(names, name) {
			return false, cli.Select(name)
		}
		return false, err
	}
	r.warn("The workspace %q did not exist, so it was created.", name)
	return false, nil
}

// checkLocalWorkspace guards a workspace whose state Sluice would keep. The
// states that it keeps for the directory are that backend's list.
func (r *run) checkLocalWorkspace(kept localstate.Kept, staged localstate.Staged) error {
	name, names := r.Spec.Stack.Workspace, kept.Workspaces()
	if name == stack.DefaultWorkspace || !staged.Empty || slices.Contains(names, name) || r.Spec.Op == Inspect {
		return nil
	}
	switch unclaimed := r.Spec.unclaimed(names); {
	case r.Spec.ReadOnly:
		r.warn("The workspace %q does not exist yet, so this plan starts from an empty state.", name)
	case len(unclaimed) == 0:
	case !r.Spec.Named:
		return r.Spec.doubtWorkspace(unclaimed)
	default:
		// Later plans, which nobody asks for by name, must find it.
		if err := kept.Create(); err != nil {
			return err
		}
		r.warn("The workspace %q did not exist, so it was created.", name)
	}
	return nil
}

func (s Spec) unclaimed(workspaces []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(workspaces)), func(name string) bool {
		return name == stack.DefaultWorkspace || slices.Contains(s.Claimed, name)
	})
}

func (s Spec) doubtWorkspace(unclaimed []string) error {
	const few = 5
	var quoted []string
	for _, name := range unclaimed[:min(few, len(unclaimed))] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	list := strings.Join(quoted, ", ")
	if more := len(unclaimed) - few; more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return failure.New("the workspace %q does not exist, while the backend has %s, which no stack claims; correct the name, or create it with `plan -p %s`",
		s.Stack.Workspace, list, s.Stack.Name)
}
