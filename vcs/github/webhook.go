package github

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/webhook"
)

// usedActions lists, by event, the actions that Sluice has a use for.
var usedActions = map[string][]string{
	"pull_request":        {"opened", "reopened", "synchronize", "edited", "converted_to_draft", "ready_for_review", "closed"},
	"pull_request_review": {"submitted", "dismissed"},
	"issue_comment":       {"created"},
}

type payload struct {
	Action     string `json:"action"`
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

// Sent implements vcs.Forge.
func (*Forge) Sent(header http.Header) bool {
	return header.Get("X-GitHub-Event") != "" && header.Get("X-Gitea-Event") == ""
}

// ParseWebhook implements vcs.Forge.
func (f *Forge) ParseWebhook(header http.Header, body []byte) (vcs.Event, error) {
	signature := strings.TrimPrefix(header.Get("X-Hub-Signature-256"), "sha256=")
	if err := webhook.VerifyHex(f.webhookSecret, body, signature); err != nil {
		return vcs.Event{}, err
	}
	kind := header.Get("X-GitHub-Event")
	actions, used := usedActions[kind]
	if !used {
		return webhook.Ignore("event " + kind)
	}
	p, err := webhook.Decode[payload](webhook.Payload(header, body))
	if err != nil {
		return vcs.Event{}, err
	}
	if !slices.Contains(actions, p.Action) {
		return webhook.Ignore("event " + kind + " with action " + p.Action)
	}
	event := vcs.Event{
		Delivery: header.Get("X-GitHub-Delivery"),
		Pull:     vcs.PullID{Repo: vcs.Repo{Host: f.site.Host, Path: p.Repository.FullName}, Number: p.PullRequest.Number},
		Head:     p.PullRequest.Head.SHA,
	}
	if kind == "issue_comment" {
		if p.Issue.PullRequest == nil {
			return webhook.Ignore("a comment on an issue")
		}
		c := p.Comment
		event.Pull.Number = p.Issue.Number
		event.Comment = &vcs.Comment{ID: c.ID, Author: c.User.Login, Body: c.Body, CreatedAt: c.CreatedAt, UpdatedAt: c.UpdatedAt}
	}
	return webhook.Checked(event, false)
}
