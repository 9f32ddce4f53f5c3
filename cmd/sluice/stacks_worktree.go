package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/git"
	"github.com/sluice/sluice/internal/impact"
)

// analyzeWorkTree reports on the stacks in and below dir: all of them, or
// those affected since the merge base with a revision.
func analyzeWorkTree(ctx context.Context, dir, since string) (*impact.Report, error) {
	checkout, scope, err := findCheckout(ctx, dir)
	if errors.Is(err, git.ErrNoCheckout) && since != "" {
		return nil, fmt.Errorf("--changed-since needs git history, but %w", err)
	} else if err != nil && !errors.Is(err, git.ErrNoCheckout) {
		return nil, err
	}
	var warnings []string
	if _, err := os.Stat(filepath.Join(dir, config.Filename)); err == nil && scope != "." {
		warnings = append(warnings, fmt.Sprintf("the server reads %s only at a repository's root, and not in %s", config.Filename, scope))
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
	base := snapshot.Tree
	if since != "" {
		if base, err = branchPoint(ctx, checkout, since); err != nil {
			return nil, err
		}
	}
	full, err := impact.NewAnalyzer(nil).Analyze(ctx, snapshot.Repo, impact.Change{
		Repo: "the work tree", Base: base, Changed: snapshot.Tree, Result: snapshot.Tree, Trusted: base,
	})
	if err != nil {
		return nil, err
	}
	report := *full
	report.Warnings = slices.Concat(warnings, full.Warnings)
	report.Stacks = slices.DeleteFunc(slices.Clone(full.Stacks), func(s impact.Stack) bool {
		inScope := scope == "." || strings.HasPrefix(s.Dir+"/", scope+"/")
		return !inScope || since != "" && len(s.Because) == 0
	})
	return &report, nil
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
