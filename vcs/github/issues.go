package github

import (
	"context"
	"net/http"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// IssuesBy implements vcs.Issues.
func (f *Forge) IssuesBy(ctx context.Context, repo vcs.Repo, author string) ([]vcs.Issue, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return nil, err
	}
	all, err := allPages(func(page gh.ListOptions) ([]*gh.Issue, *gh.Response, error) {
		return c.Issues.ListByRepo(ctx, c.owner, c.name, &gh.IssueListByRepoOptions{State: "all", Creator: author, ListOptions: page})
	})
	var issues []vcs.Issue
	for _, issue := range all {
		if !issue.IsPullRequest() {
			issues = append(issues, convertIssue(issue))
		}
	}
	return issues, transport.Failed(err, "reading the issues of %s", repo)
}

// CreateIssue implements vcs.Issues.
func (f *Forge) CreateIssue(ctx context.Context, repo vcs.Repo, title, body string) (vcs.Issue, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.Issue{}, err
	}
	issue, _, err := c.Issues.Create(ctx, c.owner, c.name, &gh.IssueRequest{Title: &title, Body: &body})
	return convertIssue(issue), transport.Failed(err, "opening an issue in %s", repo)
}

// EditIssue implements vcs.Issues.
func (f *Forge) EditIssue(ctx context.Context, repo vcs.Repo, number int, body string, open bool) error {
	c, err := f.open(ctx, repo)
	if err != nil {
		return err
	}
	state := "closed"
	if open {
		state = "open"
	}
	_, _, err = c.Issues.Edit(ctx, c.owner, c.name, number, &gh.IssueRequest{Body: &body, State: &state})
	if _, deleted := transport.Refused(err, http.StatusGone); deleted {
		err = vcs.ErrNotFound
	}
	return transport.Failed(err, "editing issue %d of %s", number, repo)
}

func convertIssue(issue *gh.Issue) vcs.Issue {
	return vcs.Issue{
		Number: issue.GetNumber(), Author: issue.GetUser().GetLogin(), Title: issue.GetTitle(), Body: issue.GetBody(), Open: issue.GetState() == "open",
	}
}
