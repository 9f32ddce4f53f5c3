package github

import (
	"context"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Comments implements vcs.Forge.
func (f *Forge) Comments(ctx context.Context, pull vcs.PullID) ([]vcs.Comment, error) {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return nil, err
	}
	all, err := allPages(func(page gh.ListOptions) ([]*gh.IssueComment, *gh.Response, error) {
		return c.Issues.ListComments(ctx, c.owner, c.name, pull.Number, &gh.IssueListCommentsOptions{ListOptions: page})
	})
	var comments []vcs.Comment
	for _, comment := range all {
		comments = append(comments, convertComment(comment))
	}
	return comments, transport.Failed(err, "reading the comments of %s", pull)
}

// CreateComment implements vcs.Forge.
func (f *Forge) CreateComment(ctx context.Context, pull vcs.PullID, body string) (vcs.Comment, error) {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return vcs.Comment{}, err
	}
	comment, _, err := c.Issues.CreateComment(ctx, c.owner, c.name, pull.Number, &gh.IssueComment{Body: &body})
	return convertComment(comment), transport.Failed(err, "commenting on %s", pull)
}

// EditComment implements vcs.Forge.
func (f *Forge) EditComment(ctx context.Context, pull vcs.PullID, id int64, body string) (vcs.Comment, error) {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return vcs.Comment{}, err
	}
	comment, _, err := c.Issues.EditComment(ctx, c.owner, c.name, id, &gh.IssueComment{Body: &body})
	return convertComment(comment), transport.Failed(err, "editing a comment on %s", pull)
}

// React implements vcs.Forge.
func (f *Forge) React(ctx context.Context, pull vcs.PullID, commentID int64) error {
	c, err := f.open(ctx, pull.Repo)
	if err != nil {
		return err
	}
	_, _, err = c.Reactions.CreateIssueCommentReaction(ctx, c.owner, c.name, commentID, "eyes")
	return transport.Failed(err, "reacting to a comment on %s", pull)
}

func convertComment(comment *gh.IssueComment) vcs.Comment {
	return vcs.Comment{
		ID:        comment.GetID(),
		Author:    comment.GetUser().GetLogin(),
		Body:      comment.GetBody(),
		CreatedAt: comment.GetCreatedAt().Time,
		UpdatedAt: comment.GetUpdatedAt().Time,
	}
}
