package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/executor/internal/backend"
	"github.com/sluice/sluice/executor/internal/checkout"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/engine"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/localstate"
	"github.com/sluice/sluice/internal/runspec"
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
	case r.Spec.Op == runspec.Inspect:
		return true, nil
	case r.Spec.ReadOnly:
		r.warn("The workspace %q does not exist yet, so this plan starts from an empty state.", name)
		return true, cli.Detach(ctx, name, r.dir.StateCopies())
	}
	if unclaimed := unclaimedWorkspaces(r.Spec, names); len(unclaimed) > 0 && !r.Spec.Named {
		return false, doubtWorkspace(r.Spec, unclaimed)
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

// localWorkspaces is a local backend's list: the states that Sluice keeps for the directory, and those that are committed.
func localWorkspaces(kept localstate.Kept, dir checkout.Stack, used stack.Backend) []string {
	names := kept.Workspaces()
	place, err := dir.Resolve(filepath.Dir(filepath.Dir(localstate.File(used, "any"))))
	if err != nil {
		return names // It is missing, or outside the repository and so not used.
	}
	entries, _ := os.ReadDir(place) // What is no directory has no workspaces.
	for _, entry := range entries {
		if disk.Exists(filepath.Join(place, entry.Name(), "terraform.tfstate")) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// checkLocalWorkspace guards a workspace whose state Sluice would keep. names are localWorkspaces.
func (r *run) checkLocalWorkspace(kept localstate.Kept, staged localstate.Staged, names []string) error {
	name := r.Spec.Stack.Workspace
	if name == stack.DefaultWorkspace || !staged.Empty || slices.Contains(names, name) || r.Spec.Op == runspec.Inspect {
		return nil
	}
	switch unclaimed := unclaimedWorkspaces(r.Spec, names); {
	case r.Spec.ReadOnly:
		r.warn("The workspace %q does not exist yet, so this plan starts from an empty state.", name)
	case len(unclaimed) == 0:
	case !r.Spec.Named:
		return doubtWorkspace(r.Spec, unclaimed)
	default:
		// Later plans, which nobody asks for by name, must find it.
		if err := kept.Create(); err != nil {
			return err
		}
		r.warn("The workspace %q did not exist, so it was created.", name)
	}
	return nil
}

func unclaimedWorkspaces(s runspec.Spec, workspaces []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(workspaces))), func(name string) bool {
		return name == stack.DefaultWorkspace || slices.Contains(s.Claimed, name)
	})
}

func quoted(names []string) string {
	var each []string
	for _, name := range names {
		each = append(each, strconv.Quote(name))
	}
	return listed(each)
}

func doubtWorkspace(s runspec.Spec, unclaimed []string) error {
	return failure.New("the workspace %q does not exist, while the backend has %s, which no stack claims; correct the name, or create it with `plan -p %s`",
		s.Stack.Workspace, quoted(unclaimed), s.Stack.Name)
}

// doubtsDefault reports whether the plan is for a default workspace that nobody has asked for, on a backend that can have others.
func doubtsDefault(s runspec.Spec, selected string, used stack.Backend) bool {
	return selected == stack.DefaultWorkspace && !s.Stack.NamesDefault && !s.Flags.Destroy && backend.HasWorkspaces(used)
}

// checkEmptyDefault is for a plan that doubtsDefault. If that is empty beside workspaces that no stack claims, the
// code is most likely theirs: an apply would make it all once more, and leave them as they are.
func (r *run) checkEmptyDefault(ctx context.Context, cli *engine.CLI, dir checkout.Stack, used stack.Backend, stored localstate.Contents) error {
	if stored.Resources+stored.Outputs > 0 {
		return nil
	}
	kept, err := r.kept(r.Spec.Source.Repo, r.Spec.Stack)
	if err != nil {
		return err
	}
	var names []string
	if used.Local() {
		names = localWorkspaces(kept, dir, used)
	} else if names, err = cli.Workspaces(ctx); err != nil {
		return failure.Wrap(err, "the default workspace is empty, and Sluice cannot tell whether the backend has others; let plans list them, or give the stack `workspace: default` in sluice.yaml")
	}
	unclaimed := unclaimedWorkspaces(r.Spec, names)
	switch {
	case len(unclaimed) == 0:
		return nil
	case r.Spec.ReadOnly:
		r.warn("The default workspace is empty, while the backend has %s, which no stack claims.", quoted(unclaimed))
		return nil
	}
	return &emptyDefaultError{settleWorkspaces(r.Spec, dir.Dir(), unclaimed)}
}

type emptyDefaultError struct{ error }

// settleWorkspaces words the entry of sluice.yaml that claims the workspaces, with their var files if each has one in dir.
func settleWorkspaces(s runspec.Spec, dir string, unclaimed []string) error {
	entry := fmt.Sprintf("dir: %q, workspaces: [%s]", s.Stack.Dir, `"`+strings.Join(unclaimed, `", "`)+`"`)
	if !slices.ContainsFunc(unclaimed, func(name string) bool { return !disk.Exists(filepath.Join(dir, name+".tfvars")) }) {
		entry += `, var_files: ["{workspace}.tfvars"]`
	}
	lines := fmt.Sprintf("To plan those workspaces, put this in sluice.yaml:\n\nstacks:\n  - {%s}\n\nFor a new default beside them, put this:\n\nstacks:\n  - {dir: %q, workspace: default}", entry, s.Stack.Dir)
	return failure.Wrap(errors.New(lines), "the default workspace is empty, while the backend has %s, which no stack claims; list them under the stack's `workspaces` in sluice.yaml, or give it `workspace: default`", quoted(unclaimed))
}

// explainFailedPlan puts an empty default in the place of a plan's error. Its
// workspaces' var files are not passed, so such a plan often lacks a variable.
func (r *run) explainFailedPlan(ctx context.Context, cli *engine.CLI, dir checkout.Stack, state initialized, planErr error) error {
	if ctx.Err() != nil || r.Spec.ReadOnly || !doubtsDefault(r.Spec, state.Workspace, state.backend) {
		return planErr
	}
	stored, err := pullContents(ctx, cli)
	if err == nil {
		err = r.checkEmptyDefault(ctx, cli, dir, state.backend, stored)
	}
	if _, found := errors.AsType[*emptyDefaultError](err); found {
		return err
	}
	return planErr
}
