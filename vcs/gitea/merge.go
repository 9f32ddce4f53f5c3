package gitea

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/glob"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
	"github.com/sluice/sluice/vcs/internal/verdict"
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

// mergeStyle returns the repository's default, or else the first that it allows.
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

// Mergeable implements vcs.Forge.
func (f *Forge) Mergeable(ctx context.Context, pull vcs.PullID, ownPrefix string) (vcs.Mergeability, error) {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return vcs.Mergeability{}, err
	}
	reason, err := c.obstacle(ctx, pull.Number, ownPrefix)
	if err != nil {
		return vcs.Mergeability{}, transport.Failed(err, "checking whether %s can be merged", pull)
	}
	return verdict.Mergeability(reason), nil
}

// checkedPull waits for Gitea's test merge. One that is under way looks like a
// conflict, so a real conflict takes the whole wait.
func (c *repoClient) checkedPull(ctx context.Context, number int) (*sdk.PullRequest, error) {
	return transport.Poll(ctx,
		func() (*sdk.PullRequest, error) { return c.pull(number) },
		func(pr *sdk.PullRequest, err error) bool {
			return err != nil || pr.Mergeable || verdict.StateReason(convertPull(pr)) != ""
		})
}

func (c *repoClient) obstacle(ctx context.Context, number int, ownPrefix string) (string, error) {
	pr, err := c.checkedPull(ctx, number)
	if err != nil {
		return "", err
	}
	if reason := verdict.StateReason(convertPull(pr)); reason != "" {
		return reason, nil
	}
	if !pr.Mergeable {
		return verdict.Conflict + ", or Gitea is still checking it", nil
	}
	// Gitea's "mergeable" leaves branch protection out, though its merge does not.
	branch, _, err := c.GetRepoBranch(c.owner, c.name, pr.Base.Ref)
	if err != nil || !branch.Protected {
		return "", err
	}
	rule, _, err := c.GetBranchProtection(c.owner, c.name, branch.EffectiveBranchProtectionName)
	if err != nil {
		return "", err
	}
	if rule.BlockOnOutdatedBranch && pr.MergeBase != pr.Base.Sha {
		return verdict.Behind, nil
	}
	if reason, err := c.reviewObstacle(number, rule); reason != "" || err != nil {
		return reason, err
	}
	return c.checkObstacle(pr.Head.Sha, rule, ownPrefix)
}

func (c *repoClient) reviewObstacle(number int, rule *sdk.BranchProtection) (string, error) {
	reviews, err := c.reviews(number, func(review *sdk.PullReview) bool { return review.Official })
	if err != nil {
		return "", err
	}
	needed := rule.RequiredApprovals
	for _, review := range reviews {
		if review.Approved {
			needed--
		} else if rule.BlockOnRejectedReviews {
			return verdict.ChangesRequested, nil
		}
	}
	if needed > 0 {
		return verdict.NeedsApproval, nil
	}
	return "", nil
}

func (c *repoClient) checkObstacle(commit string, rule *sdk.BranchProtection, ownPrefix string) (string, error) {
	if !rule.EnableStatusCheck {
		return "", nil
	}
	statuses, err := c.newestStatuses(commit)
	if err != nil {
		return "", err
	}
	isOwn := func(name string) bool { return ownPrefix != "" && strings.HasPrefix(name, ownPrefix) }
	patterns := rule.StatusCheckContexts
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	for _, pattern := range patterns {
		met := isOwn(pattern)
		for _, status := range statuses {
			if !matches(pattern, status.Context) {
				continue
			}
			if status.State != sdk.StatusSuccess && status.State != "skipped" && !isOwn(status.Context) {
				return verdict.CheckUnmet(status.Context), nil
			}
			met = true
		}
		if !met {
			return verdict.CheckUnmet(pattern), nil
		}
	}
	return "", nil
}

// newestStatuses reads the whole history, as the SDK cannot page the combined status.
func (c *repoClient) newestStatuses(commit string) ([]*sdk.Status, error) {
	history, err := allPages(func(page sdk.ListOptions) ([]*sdk.Status, *sdk.Response, error) {
		return c.ListStatuses(c.owner, c.name, commit, sdk.ListStatusesOption{ListOptions: page})
	})
	return slices.DeleteFunc(slices.Clone(history), func(status *sdk.Status) bool {
		return slices.ContainsFunc(history, func(other *sdk.Status) bool { return other.Context == status.Context && other.ID > status.ID })
	}), err
}

// matches applies a pattern of Gitea's, in which a star also matches slashes.
func matches(pattern, name string) bool {
	return pattern == name || glob.MatchText(pattern, name)
}
