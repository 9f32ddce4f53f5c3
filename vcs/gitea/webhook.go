package gitea

import (
	"net/http"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/webhook"
)

// usedActions lists, by event, the actions that Sluice has a use for. The event
// pull_request_comment is a review without a verdict, not a comment.
var usedActions = map[string][]string{
	"pull_request":          {"opened", "reopened", "synchronized", "edited", "closed"},
	"pull_request_approved": {"reviewed"},
	"pull_request_rejected": {"reviewed"},
	"issue_comment":         {"created"},
}

// Sent implements vcs.Forge.
func (*Forge) Sent(header http.Header) bool { return header.Get("X-Gitea-Event") != "" }

// ParseWebhook implements vcs.Forge.
func (f *Forge) ParseWebhook(header http.Header, body []byte) (vcs.Event, error) {
	// Unlike GitHub, Gitea signs the JSON within a form.
	signed := webhook.Payload(header, body)
	if err := webhook.VerifyHex(f.webhookSecret, signed, header.Get("X-Gitea-Signature")); err != nil {
		return vcs.Event{}, err
	}
	return webhook.Hub{
		Host: f.site.Host, Kind: header.Get("X-Gitea-Event"), Delivery: header.Get("X-Gitea-Delivery"), Payload: signed,
	}.Event(usedActions)
}
