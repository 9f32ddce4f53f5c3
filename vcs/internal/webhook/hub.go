package webhook

import (
	"slices"
	"time"

	"github.com/sluice/sluice/vcs"
)

// hubPayload is GitHub's, which Gitea follows.
type hubPayload struct {
	Action string `json:"action"`
	// Gitea marks a comment on a pull request with IsPull, and GitHub with Issue.PullRequest.
	IsPull     bool `json:"is_pull"`
	Repository struct {
		FullName string `json:"full_name"`
	} `json:"repository"`
	PullRequest struct {
		Number int `json:"number"`
		Head   struct {
			SHA string `json:"sha"`
		} `json:"head"`
	} `json:"pull_request"`
	Issue struct {
		Number      int       `json:"number"`
		PullRequest *struct{} `json:"pull_request"`
	} `json:"issue"`
	Comment struct {
		ID   int64  `json:"id"`
		Body string `json:"body"`
		User struct {
			Login string `json:"login"`
		} `json:"user"`
		CreatedAt time.Time `json:"created_at"`
		UpdatedAt time.Time `json:"updated_at"`
	} `json:"comment"`
}

// Hub is a verified webhook of GitHub or of Gitea.
type Hub struct {
	Host, Kind, Delivery string
	Payload              []byte
}

// Event reads the webhook if used lists its action under its kind.
func (h Hub) Event(used map[string][]string) (vcs.Event, error) {
	actions, known := used[h.Kind]
	if !known {
		return Ignore("event " + h.Kind)
	}
	p, err := Decode[hubPayload](h.Payload)
	if err != nil {
		return vcs.Event{}, err
	}
	if !slices.Contains(actions, p.Action) {
		return Ignore("event " + h.Kind + " with action " + p.Action)
	}
	event := vcs.Event{
		Delivery: h.Delivery,
		Pull:     vcs.PullID{Repo: vcs.Repo{Host: h.Host, Path: p.Repository.FullName}, Number: p.PullRequest.Number},
		Head:     p.PullRequest.Head.SHA,
	}
	if h.Kind == "issue_comment" {
		if !p.IsPull && p.Issue.PullRequest == nil {
			return Ignore("a comment on an issue")
		}
		c := p.Comment
		event.Pull.Number = p.Issue.Number
		event.Comment = &vcs.Comment{ID: c.ID, Author: c.User.Login, Body: c.Body, CreatedAt: c.CreatedAt, UpdatedAt: c.UpdatedAt}
	}
	return Checked(event, false)
}
