package gitea

import (
	"context"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// IssuesBy implements vcs.Issues.
func (f *Forge) IssuesBy(ctx context.Context, repo vcs.Repo, author string) ([]vcs.Issue, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return nil, err
	}
	all, err := allPages(func(page sdk.ListOptions) ([]*sdk.Issue, *sdk.Response, error) {
		return c.ListRepoIssues(c.owner, c.name, sdk.ListIssueOption{ListOptions: page, State: sdk.StateAll, Type: sdk.IssueTypeIssue, CreatedBy: author})
	})
	var issues []vcs.Issue
	for _, issue := range all {
		issues = append(issues, convertIssue(issue))
	}
	return issues, transport.Failed(err, "reading the issues of %s", repo)
}

// CreateIssue implements vcs.Issues.
func (f *Forge) CreateIssue(ctx context.Context, repo vcs.Repo, title, body string) (vcs.Issue, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.Issue{}, err
	}
	issue, _, err := c.CreateIssue(c.owner, c.name, sdk.CreateIssueOption{Title: title, Body: body})
	if err != nil {
		return vcs.Issue{}, transport.Failed(err, "opening an issue in %s", repo)
	}
	return convertIssue(issue), nil
}

// EditIssue implements vcs.Issues.
func (f *Forge) EditIssue(ctx context.Context, repo vcs.Repo, number int, body string, open bool) error {
	c, err := f.open(ctx, repo)
	if err != nil {
		return err
	}
	state := sdk.StateClosed
	if open {
		state = sdk.StateOpen
	}
	_, _, err = c.EditIssue(c.owner, c.name, int64(number), sdk.EditIssueOption{Body: &body, State: &state})
	return transport.Failed(err, "editing issue %d of %s", number, repo)
}

func convertIssue(issue *sdk.Issue) vcs.Issue {
	return vcs.Issue{Number: int(issue.Index), Author: login(issue.Poster), Title: issue.Title, Body: issue.Body, Open: issue.State == sdk.StateOpen}
}
