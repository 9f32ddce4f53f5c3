package gitlab

import (
	"context"

	gl "gitlab.com/gitlab-org/api/client-go"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// IssuesBy implements vcs.Issues.
func (f *Forge) IssuesBy(ctx context.Context, repo vcs.Repo, author string) ([]vcs.Issue, error) {
	if err := f.site.Check(repo); err != nil {
		return nil, err
	}
	all, err := allPages(func(page gl.ListOptions) ([]*gl.Issue, *gl.Response, error) {
		return f.api.Issues.ListProjectIssues(repo.Path, &gl.ListProjectIssuesOptions{ListOptions: page, AuthorUsername: &author}, gl.WithContext(ctx))
	})
	var issues []vcs.Issue
	for _, issue := range all {
		issues = append(issues, convertIssue(issue))
	}
	return issues, transport.Failed(err, "reading the issues of %s", repo)
}

// CreateIssue implements vcs.Issues.
func (f *Forge) CreateIssue(ctx context.Context, repo vcs.Repo, title, body string) (vcs.Issue, error) {
	if err := f.site.Check(repo); err != nil {
		return vcs.Issue{}, err
	}
	issue, _, err := f.api.Issues.CreateIssue(repo.Path, &gl.CreateIssueOptions{Title: &title, Description: &body}, gl.WithContext(ctx))
	if err != nil {
		return vcs.Issue{}, transport.Failed(err, "opening an issue in %s", repo)
	}
	return convertIssue(issue), nil
}

// EditIssue implements vcs.Issues.
func (f *Forge) EditIssue(ctx context.Context, repo vcs.Repo, number int, body string, open bool) error {
	if err := f.site.Check(repo); err != nil {
		return err
	}
	event := "close"
	if open {
		event = "reopen"
	}
	_, _, err := f.api.Issues.UpdateIssue(repo.Path, int64(number), &gl.UpdateIssueOptions{Description: &body, StateEvent: &event}, gl.WithContext(ctx))
	return transport.Failed(err, "editing issue %d of %s", number, repo)
}

func convertIssue(issue *gl.Issue) vcs.Issue {
	converted := vcs.Issue{Number: int(issue.IID), Title: issue.Title, Body: issue.Description, Open: issue.State == "opened"}
	if issue.Author != nil {
		converted.Author = issue.Author.Username
	}
	return converted
}
