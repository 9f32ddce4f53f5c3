package vcs

import "context"

// Issues is the part of a Forge that keeps a report in a repository's tracker.
type Issues interface {
	// IssuesBy lists a user's issues, open and closed, the newest first. Pull requests are not among them.
	IssuesBy(ctx context.Context, repo Repo, author string) ([]Issue, error)
	// CreateIssue may have taken effect although it failed.
	CreateIssue(ctx context.Context, repo Repo, title, body string) (Issue, error)
	// EditIssue sets the text, and opens or closes. A repeat succeeds. It wraps ErrNotFound if the issue was deleted.
	EditIssue(ctx context.Context, repo Repo, number int, body string, open bool) error
}

// Issue is an entry of a repository's tracker.
type Issue struct {
	Number              int
	Author, Title, Body string
	Open                bool
}
