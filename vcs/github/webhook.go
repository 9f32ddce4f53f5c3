package github

import (
	"net/http"
	"strings"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/webhook"
)

// usedActions lists, by event, the actions that Sluice has a use for.
var usedActions = map[string][]string{
	"pull_request":        {"opened", "reopened", "synchronize", "edited", "converted_to_draft", "ready_for_review", "closed"},
	"pull_request_review": {"submitted", "dismissed"},
	"issue_comment":       {"created"},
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
	return webhook.Hub{
		Host: f.site.Host, Kind: header.Get("X-GitHub-Event"), Delivery: header.Get("X-GitHub-Delivery"), Payload: webhook.Payload(header, body),
	}.Event(usedActions)
}
