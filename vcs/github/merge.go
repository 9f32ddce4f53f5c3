package github

import (
	"context"
	"errors"
	"net/http"
	"strings"

	gh "github.com/google/go-github/v62/github"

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
	case pr.GetHead().GetSHA() != head:
		return vcs.ErrHeadMoved
	case pr.GetMerged():
		return nil
	}
	method, err := c.mergeMethod(ctx, pr)
	if err != nil {
		return err
	}
	_, _, err = c.PullRequests.Merge(ctx, c.owner, c.name, number, "", &gh.PullRequestOptions{SHA: head, MergeMethod: method})
	if _, moved := transport.Refused(err, http.StatusConflict); moved {
		return vcs.ErrHeadMoved
	}
	// Another merge landed at the same moment.
	if refusal, ok := transport.Refused(err, http.StatusMethodNotAllowed); ok && strings.Contains(refusal.Message, "Base branch was modified") {
		return &vcs.UnavailableError{Err: refusal}
	}
	return err
}

// mergeMethod gives the first method that the repository and its rules allow.
func (c *repoClient) mergeMethod(ctx context.Context, pr *gh.PullRequest) (string, error) {
	repo, _, err := c.Repositories.Get(ctx, c.owner, c.name)
	if err != nil {
		return "", err
	}
	rules, err := c.branchRules(ctx, pr.GetBase().GetRef())
	if err != nil {
		return "", err
	}
	for _, method := range []struct {
		name    string
		allowed *bool
	}{{"merge", repo.AllowMergeCommit}, {"squash", repo.AllowSquashMerge}, {"rebase", repo.AllowRebaseMerge}} {
		// Some tokens are not shown the settings.
		if (method.allowed == nil || *method.allowed) && !rules.forbiddenMethods[method.name] {
			return method.name, nil
		}
	}
	return "", errors.New("the repository's settings and branch rules leave no merge method")
}
