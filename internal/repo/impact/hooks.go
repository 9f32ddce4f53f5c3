package impact

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/repo/config"
	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/stack"
)

// PrepareHooks gives the hooks to run on a commit of the repository name before
// it is analyzed. trusted and changed are full commit ids, as they were pushed.
// A config that is missing or broken adds no hooks; Analyze reports a broken one.
func (a *Analyzer) PrepareHooks(ctx context.Context, repo *git.Repo, name string, trusted, changed string) ([]stack.Hook, error) {
	r := a.reader(repo, name)
	commit := trusted
	switch r.covering.StepsFrom() {
	case config.FromServer:
		return r.covering.Hooks(&config.Config{}).Prepare, nil
	case config.FromPullRequest:
		commit = changed
	case config.FromDefaultBranch:
	}
	if !objectID.MatchString(commit) {
		return nil, fmt.Errorf("%q is not a full commit id", commit)
	}
	rev, err := r.revision(ctx, commit)
	if err != nil {
		return nil, fmt.Errorf("reading the hooks of %s: %w", name, err)
	}
	return r.covering.Hooks(rev.config).Prepare, nil
}

// HookPool gives the pool in which the PrepareHooks of the repository name run,
// or "" for the default one. Wherever the hooks are read from, only the pins and
// trusted, the full id of the default branch's tip, have a say in it.
func (a *Analyzer) HookPool(ctx context.Context, repo *git.Repo, name, trusted string) (string, error) {
	if !objectID.MatchString(trusted) {
		return "", fmt.Errorf("%q is not a full commit id", trusted)
	}
	r := a.reader(repo, name)
	rev, err := r.revision(ctx, trusted)
	if err != nil {
		return "", fmt.Errorf("reading the pool of %s: %w", name, err)
	}
	return r.covering.HookPool(rev.config), nil
}
