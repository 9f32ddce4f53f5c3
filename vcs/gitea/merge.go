package gitea

import (
	"context"
	"errors"
	"net/http"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Merge implements vcs.Forge.
func (f *Forge) Merge(ctx context.Context, pull vcs.PullID, head string) error {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return err
	}
	return transport.Failed(c.merge(ctx, pull.Number, head), "merging %s", pull)
}

func (c *repoClient) merge(ctx context.Context, number int, head string) error {
	pr, err := c.checkedPull(ctx, number)
	switch {
	case err != nil:
		return err
	case pr.Head.Sha != head:
		return vcs.ErrHeadMoved
	case pr.HasMerged:
		return nil
	case pr.State == sdk.StateClosed:
		// Gitea would answer 404.
		return errors.New("it is closed")
	}
	repo, _, err := c.GetRepo(c.owner, c.name)
	if err != nil {
		return err
	}
	_, _, err = c.MergePullRequest(c.owner, c.name, int64(number), sdk.MergePullRequestOption{Style: mergeStyle(repo), HeadCommitId: head})
	// A conflict is a 409 too.
	if refusal, ok := transport.Refused(err, http.StatusConflict); ok && strings.Contains(refusal.Message, "head out of date") {
		return vcs.ErrHeadMoved
	}
	// Gitea says "try again later" both while it checks and of a conflict.
	if refusal, ok := transport.Refused(err, http.StatusMethodNotAllowed); ok && strings.Contains(refusal.Message, "try again later") {
		if pr.Mergeable {
			return &vcs.UnavailableError{Err: refusal}
		}
		refusal.Advice = "it seems to conflict with the base branch"
	}
	return err
}

// mergeStyle gives the repository's default, or else the first that it allows.
func mergeStyle(repo *sdk.Repository) sdk.MergeStyle {
	allowed := map[sdk.MergeStyle]bool{
		sdk.MergeStyleMerge:           repo.AllowMerge,
		sdk.MergeStyleSquash:          repo.AllowSquash,
		sdk.MergeStyleRebase:          repo.AllowRebase,
		sdk.MergeStyleRebaseMerge:     repo.AllowRebaseMerge,
		sdk.MergeStyleFastForwardOnly: repo.AllowFastForwardOnlyMerge,
	}
	for _, style := range []sdk.MergeStyle{repo.DefaultMergeStyle, sdk.MergeStyleMerge, sdk.MergeStyleSquash, sdk.MergeStyleRebase, sdk.MergeStyleRebaseMerge} {
		if allowed[style] {
			return style
		}
	}
	return sdk.MergeStyleFastForwardOnly
}
