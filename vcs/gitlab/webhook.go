package gitlab

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/webhook"
)

// Every "update" counts: older servers do not say that it was a retarget.
var usedActions = []string{"open", "reopen", "update", "close", "merge", "approval", "approved", "unapproval", "unapproved"}

// The payloads have their own types, since client-go's fail on shapes that GitLab sends.
type (
	projectPayload struct {
		Path string `json:"path_with_namespace"`
	}
	requestPayload struct {
		Action     string `json:"action"`
		IID        int    `json:"iid"`
		LastCommit struct {
			ID string `json:"id"`
		} `json:"last_commit"`
	}
	requestHook struct {
		Project projectPayload `json:"project"`
		Request requestPayload `json:"object_attributes"`
	}
	noteHook struct {
		Project projectPayload `json:"project"`
		Request requestPayload `json:"merge_request"`
		User    struct {
			Username string `json:"username"`
		} `json:"user"`
		Note struct {
			ID        int64  `json:"id"`
			Action    string `json:"action"`
			Text      string `json:"note"`
			On        string `json:"noteable_type"` //nolint:misspell // GitLab's spelling.
			System    bool   `json:"system"`
			CreatedAt string `json:"created_at"`
			UpdatedAt string `json:"updated_at"`
		} `json:"object_attributes"`
	}
)

// Sent implements vcs.Forge.
func (*Forge) Sent(header http.Header) bool { return header.Get("X-Gitlab-Event") != "" }

// ParseWebhook implements vcs.Forge.
func (f *Forge) ParseWebhook(header http.Header, body []byte) (vcs.Event, error) {
	if err := f.verifier(header, body); err != nil {
		return vcs.Event{}, err
	}
	switch kind := header.Get("X-Gitlab-Event"); kind {
	case "Merge Request Hook":
		return f.parseRequestHook(header, body)
	case "Note Hook":
		return f.parseNoteHook(header, body)
	default:
		return webhook.Ignore("event " + kind)
	}
}

func (f *Forge) parseRequestHook(header http.Header, body []byte) (vcs.Event, error) {
	hook, err := webhook.Decode[requestHook](body)
	if err != nil {
		return vcs.Event{}, err
	}
	if !slices.Contains(usedActions, hook.Request.Action) {
		return webhook.Ignore("event Merge Request Hook with action " + hook.Request.Action)
	}
	return webhook.Checked(f.event(header, hook.Project, hook.Request), true)
}

func (f *Forge) parseNoteHook(header http.Header, body []byte) (vcs.Event, error) {
	hook, err := webhook.Decode[noteHook](body)
	note := hook.Note
	switch {
	case err != nil:
		return vcs.Event{}, err
	case note.On != "MergeRequest":
		return webhook.Ignore("a comment that is not on a merge request")
	case note.System:
		return webhook.Ignore("a system note")
	// Servers before 16.11 send no action, and only for new notes.
	case note.Action != "" && note.Action != "create":
		return webhook.Ignore("event Note Hook with action " + note.Action)
	}
	event := f.event(header, hook.Project, hook.Request)
	event.Comment = &vcs.Comment{
		ID:        note.ID,
		Author:    hook.User.Username,
		Body:      note.Text,
		CreatedAt: hookTime(note.CreatedAt),
		UpdatedAt: hookTime(note.UpdatedAt),
	}
	return webhook.Checked(event, true)
}

func (f *Forge) event(header http.Header, project projectPayload, request requestPayload) vcs.Event {
	return vcs.Event{
		// X-Gitlab-Event-UUID would not do: different events can share it.
		Delivery: cmp.Or(header.Get("Webhook-Id"), header.Get("Idempotency-Key")),
		Pull:     vcs.PullID{Repo: vcs.Repo{Host: f.site.Host, Path: project.Path}, Number: request.IID},
		Head:     request.LastCommit.ID,
	}
}

// hookTime reads the forms that GitLab has used over the years, or gives zero.
func hookTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at
		}
	}
	return time.Time{}
}
