// Package forgetest is the far end of a forge: stateful GitHub and GitLab
// doubles that serve real git repositories, and a real Gitea process. All three
// are driven through one interface, as the people on that forge would.
package forgetest

import (
	"context"

	"github.com/sluice/sluice/vcs"
)

// The accounts that every World has.
const (
	// Bot is Sluice's account.
	Bot = "sluice-bot"
	// Author, Reviewer and Operator can write. Only Operator is in Team.
	Author   = "author"
	Reviewer = "reviewer"
	Operator = "operator"
	// Reader can read, comment and fork.
	Reader = "reader"
	// Team is a team, or on GitLab a group.
	Team = "acme/sre"
)

// World is one running forge. It is safe for concurrent use.
type World interface {
	// Account tells Sluice how to reach the forge.
	Account() Account
	// NewRepo makes a repository with one commit on main.
	NewRepo(ctx context.Context, options RepoOptions) (Repo, error)
	Close() error
}

// Account is the bot's access to a World.
type Account struct {
	// Kind is "github", "gitlab" or "gitea", as in the server's flags.
	Kind          string
	URL           string
	Token         string
	WebhookSecret string
}

// RepoOptions describe a new repository.
type RepoOptions struct {
	// Name must be new to the World. The owner is "acme", on GitLab a nested group.
	Name   string
	Files  Files
	Public bool
	// WebhookURL receives the repository's events.
	WebhookURL string
}

// Files are changes to a tree, by path.
type Files map[string]string

// Deleted, as a file's content, removes it.
const Deleted = "\x00deleted"

// Symlink gives the content that makes a file a link to target.
func Symlink(target string) string { return symlinkMark + target }

const symlinkMark = "\x00link "

// Repo is a repository as its people use it. Each action sends the webhooks
// that the real forge would, and the forge's API shows it when the call returns.
type Repo interface {
	ID() vcs.Repo
	// Push commits to a branch, which starts at main if it is new, and gives the commit.
	Push(ctx context.Context, branch string, files Files) (string, error)
	// ForcePush replaces a branch by one commit on top of main.
	ForcePush(ctx context.Context, branch string, files Files) (string, error)
	// Open opens a pull request and gives its number.
	Open(ctx context.Context, options PullOptions) (int, error)

	Comment(ctx context.Context, number int, user, body string) (int64, error)
	DeleteComment(ctx context.Context, number int, id int64) error
	// Approve replaces the user's earlier verdict by a new approval.
	Approve(ctx context.Context, number int, user string) error
	RequestChanges(ctx context.Context, number int, user string) error
	// Dismiss withdraws the user's verdict.
	Dismiss(ctx context.Context, number int, user string) error
	MarkReady(ctx context.Context, number int) error
	Retarget(ctx context.Context, number int, base string) error
	ClosePull(ctx context.Context, number int) error
	Reopen(ctx context.Context, number int) error
	// Merge merges as Reviewer and deletes the source branch.
	Merge(ctx context.Context, number int, style MergeStyle) error

	// See gives what a visitor of the pull request's page sees.
	See(ctx context.Context, number int) (Page, error)
}

// PullOptions describe a new pull request.
type PullOptions struct {
	Branch string
	// Base is main, and User is Author, unless set.
	Base, User string
	Draft      bool
	// ForkFiles, if set, are committed to Branch in a fork of User's.
	ForkFiles Files
}

// MergeStyle is how a pull request lands.
type MergeStyle string

// The merge styles. Rebase is a fast-forward where the forge can do one.
const (
	MergeCommit MergeStyle = "merge"
	Squash      MergeStyle = "squash"
	Rebase      MergeStyle = "rebase"
)

// Page is a pull request's page.
type Page struct {
	State    vcs.PullState
	Head     string
	Comments []vcs.Comment
	// Statuses are the newest of each name on Head.
	Statuses map[string]vcs.Status
}
