package gitlab

import (
	"cmp"
	"context"
	"errors"

	gl "gitlab.com/gitlab-org/api/client-go"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Pull implements vcs.Forge.
func (f *Forge) Pull(ctx context.Context, pull vcs.PullID) (vcs.Pull, error) {
	request, err := f.request(ctx, pull, nil)
	if err != nil {
		return vcs.Pull{}, transport.Failed(err, "reading %s", label(pull))
	}
	converted := convertPull(request)
	if converted.State == vcs.Merged && converted.MergeCommit == "" {
		converted.MergeCommit, err = f.fastForwardedTo(ctx, pull.Repo, request)
	}
	return converted, transport.Failed(err, "finding where %s was merged", label(pull))
}

func (f *Forge) request(ctx context.Context, pull vcs.PullID, options *gl.GetMergeRequestsOptions) (*gl.MergeRequest, error) {
	if err := f.site.Check(pull.Repo); err != nil {
		return nil, err
	}
	request, _, err := f.api.MergeRequests.GetMergeRequest(pull.Repo.Path, int64(pull.Number), options, gl.WithContext(ctx))
	return request, err
}

func convertPull(request *gl.MergeRequest) vcs.Pull {
	pull := vcs.Pull{
		Title:      request.Title,
		URL:        request.WebURL,
		Author:     username(request.Author),
		State:      vcs.Open,
		Draft:      request.Draft,
		Fork:       request.SourceProjectID != request.TargetProjectID,
		Head:       request.SHA,
		HeadBranch: request.SourceBranch,
		BaseBranch: request.TargetBranch,
		BaseCommit: request.DiffRefs.StartSha,
	}
	// "locked" is the moment in which a merge runs, and that may yet fail.
	switch request.State {
	case "merged":
		pull.State, pull.MergedAt = vcs.Merged, timeOf(request.MergedAt)
		pull.MergeCommit = cmp.Or(request.MergeCommitSHA, request.SquashCommitSHA)
	case "closed":
		pull.State = vcs.Closed
	}
	return pull
}

// fastForwardedTo returns the head, if that landed. After an automatic rebase
// GitLab names no commit, and the target's tip is the nearest that holds the change.
func (f *Forge) fastForwardedTo(ctx context.Context, repo vcs.Repo, request *gl.MergeRequest) (string, error) {
	target, _, err := f.api.Branches.GetBranch(repo.Path, request.TargetBranch, gl.WithContext(ctx))
	if errors.Is(err, vcs.ErrNotFound) || err == nil && target.Commit == nil {
		return request.SHA, nil
	}
	if err != nil {
		return "", err
	}
	common, _, err := f.api.Repositories.MergeBase(repo.Path, &gl.MergeBaseOptions{Ref: &[]string{request.SHA, target.Commit.ID}}, gl.WithContext(ctx))
	if err != nil {
		return "", err
	}
	if common.ID == request.SHA {
		return request.SHA, nil
	}
	return target.Commit.ID, nil
}

func username(user *gl.BasicUser) string {
	if user == nil {
		return ""
	}
	return user.Username
}
