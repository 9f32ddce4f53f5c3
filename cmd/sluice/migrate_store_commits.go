package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sluice/sluice/internal/blob"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/runspec"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

// neededCommit is one that a worker may be asked for. A run of no pull request gives it no owner.
type neededCommit struct {
	runspec.Source
	owner string
}

func neededCommits(tx store.Tx) (needed []neededCommit) {
	seen := map[neededCommit]bool{}
	add := func(repo string, pull vcs.PullID, commit string) {
		need := neededCommit{Source: runspec.Source{Repo: repo, Commit: commit}}
		if pull.Number != 0 {
			need.owner = strconv.Itoa(pull.Number)
		}
		if commit != "" && !seen[need] {
			seen[need], needed = true, append(needed, need)
		}
	}
	for _, id := range tx.ActivePulls() {
		// A finished one only has replies to send, and would never release its commits.
		pull, repo := tx.Pull(id), id.Repo.String()
		if pull.Finished {
			continue
		}
		add(repo, id, pull.Source.Commit)
		add(repo, id, pull.Source.Before)
		for _, stack := range pull.Stacks {
			add(repo, id, stack.AppliedCommit)
		}
	}
	for _, id := range tx.ActiveRuns() {
		if run, _ := tx.Run(id); run.Result == nil {
			add(run.Spec.Source.Repo, run.Pull, run.Spec.Source.Commit)
		}
	}
	return needed
}

func (m storeMigration) publish(ctx context.Context, commits []neededCommit) error {
	published := map[runspec.Source]bool{}
	for _, need := range commits {
		mirror, err := m.mirrorOf(ctx, need.Repo)
		if err == nil {
			err = blob.NewSources(m.files).Publish(ctx, need.Repo, mirror, need.owner, need.Commit)
		}
		switch {
		case errors.Is(err, git.ErrNoSuchCommit):
			fmt.Fprintf(m.warnings, "Warning: the clone of %s lacks commit %.12s, so it is left out; a run that needs it says to plan again.\n", need.Repo, need.Commit)
		case err != nil:
			return err
		default:
			published[need.Source] = true
		}
	}
	fmt.Fprintf(m.out, "Commits of open pull requests and queued runs: %d copied.\n", len(published))
	return nil
}

// mirrorOf creates no mirror where there is none.
func (m storeMigration) mirrorOf(ctx context.Context, repo string) (*git.Repo, error) {
	dir := filepath.Join(m.dataDir, "mirrors", url.QueryEscape(repo)+".git")
	if _, err := os.Stat(filepath.Join(dir, "HEAD")); errors.Is(err, fs.ErrNotExist) {
		return nil, git.ErrNoSuchCommit
	} else if err != nil {
		return nil, err
	}
	return git.OpenMirror(ctx, dir)
}
