package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/repo/atlantis"
	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/repo/impact"
)

// workTreeName stands where the server has a repository's name.
const workTreeName = "the work tree"

var errNoRevision = errors.New("--changed-since needs a branch, tag or commit")

// workTree is a local directory's files and stacks.
type workTree struct {
	root   string
	files  []git.File
	report impact.Report
	// scope is the directory that was asked about, from root.
	scope       string
	changesOnly bool
}

// selection splits the stacks in and below the scope into those that were asked for and the rest.
func (w *workTree) selection() (selected, others []impact.Stack) {
	for _, s := range w.report.Stacks {
		switch {
		case w.scope != "." && !strings.HasPrefix(s.Dir+"/", w.scope+"/"):
		case w.changesOnly && len(s.Because) == 0:
			others = append(others, s)
		default:
			selected = append(selected, s)
		}
	}
	return selected, others
}

// analyzeWorkTree reads the work tree that holds dir. Given a revision, it also
// finds what has changed since the merge base with it.
func analyzeWorkTree(ctx context.Context, dir, since string) (*workTree, error) {
	checkout, scope, err := findCheckout(ctx, dir)
	if errors.Is(err, git.ErrNoCheckout) && since != "" {
		return nil, fmt.Errorf("--changed-since needs git history, but %w", err)
	} else if err != nil && !errors.Is(err, git.ErrNoCheckout) {
		return nil, err
	}
	var warnings []string
	if name := configIn(dir); name != "" && scope != "." {
		warnings = append(warnings, fmt.Sprintf("the server reads %s only at a repository's root, and not in %s", name, scope))
		// Its author wants to see what it does, as with an example.
		if since == "" {
			checkout, scope = nil, "."
		}
	}

	var snapshot *git.Snapshot
	if checkout != nil {
		snapshot, err = checkout.Snapshot(ctx)
	} else {
		snapshot, err = git.SnapshotDir(ctx, dir)
	}
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	result, err := snapshot.Complete(ctx, snapshot.Tree)
	if err != nil {
		return nil, err
	}
	base := result
	if since != "" {
		if base, err = branchPoint(ctx, checkout, since); err != nil {
			return nil, err
		}
		if base, err = snapshot.Complete(ctx, base); err != nil {
			return nil, err
		}
	}
	ownSteps := []config.Pin{{Repos: []string{workTreeName}, StepsFrom: config.FromPullRequest}}
	full, err := impact.NewAnalyzer(ownSteps).Analyze(ctx, snapshot.Repo, impact.Change{
		Repo: workTreeName, Base: base, Changed: result, Result: result, Trusted: base,
	})
	if err != nil {
		return nil, err
	}
	tree := &workTree{root: snapshot.Repo.Dir(), report: *full, scope: scope, changesOnly: since != ""}
	if len(full.Policy.Hooks.Prepare) > 0 {
		warnings = append(warnings, "hooks run only on the server; run the prepare hooks yourself to see the stacks with what they generate")
	}
	tree.report.Warnings = slices.Concat(warnings, full.Warnings)
	tree.files, err = snapshot.Repo.Files(ctx, snapshot.Tree)
	return tree, err
}

// configIn names the config file that dir has, if any.
func configIn(dir string) string {
	for _, name := range []string{config.Filename, atlantis.Filename} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return name
		}
	}
	return ""
}

// findCheckout gives the checkout that holds dir, and dir's path in it. With
// git.ErrNoCheckout, which also covers an ignored directory, that path is ".".
func findCheckout(ctx context.Context, dir string) (checkout *git.Repo, scope string, err error) {
	if checkout, err = git.Open(ctx, dir); err != nil {
		return nil, ".", err
	}
	if scope, err = checkout.PathOf(ctx, dir); err != nil || scope == "." {
		return checkout, scope, err
	}
	if ignored, err := checkout.Ignores(ctx, scope); err != nil {
		return nil, "", err
	} else if ignored {
		return nil, ".", fmt.Errorf("%s is git-ignored, and so %w", dir, git.ErrNoCheckout)
	}
	return checkout, scope, nil
}

func branchPoint(ctx context.Context, checkout *git.Repo, since string) (string, error) {
	commit, err := checkout.Resolve(ctx, since)
	if err != nil {
		return "", fmt.Errorf("--changed-since: %w; name a branch, tag or commit that has been fetched", err)
	}
	base, err := checkout.MergeBase(ctx, commit, "HEAD")
	if errors.Is(err, git.ErrUnrelated) {
		return "", fmt.Errorf("%s and HEAD have no history in common; in a shallow clone, run git fetch --unshallow", since)
	}
	return base, err
}
