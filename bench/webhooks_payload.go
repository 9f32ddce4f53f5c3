package main

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

// hookKind is a sort of GitHub webhook, with part of the outcome that Sluice notes once it has handled one.
type hookKind struct {
	event, action, outcome string
	command                bool
}

var (
	edit    = hookKind{event: "pull_request", action: "edited", outcome: "read the pull request"}
	review  = hookKind{event: "pull_request_review", action: "submitted", outcome: "read the pull request"}
	remark  = hookKind{event: "issue_comment", action: "created", outcome: "not a command"}
	command = hookKind{event: "issue_comment", action: "created", command: true}
)

// ballast brings a payload to about the 20 kB of GitHub's, which are mostly links.
var ballast = strings.Repeat(`{"url": "https://api.github.example/repos/acme/infra/pulls/1/comments", "id": 123456789},`, 225)

// hook is one webhook, and its answer.
type hook struct {
	serial int
	kind   hookKind
	target

	took time.Duration
	err  error
}

// newHook returns the same mix in every run.
func newHook(serial int, targets []target) hook {
	random := rand.New(rand.NewPCG(uint64(serial), 0))
	h := hook{serial: serial, kind: edit, target: targets[random.IntN(len(targets))]}
	switch percent := random.IntN(100); {
	case percent < 1:
		h.kind = command
	case percent < 30:
		h.kind = remark
	case percent < 50:
		h.kind = review
	}
	return h
}

func (h hook) id() string { return fmt.Sprintf("hook%dof", h.serial) }

func (h hook) payload() []byte {
	about := fmt.Sprintf(`"pull_request": {"number": %d, "head": {"sha": %q}}`, h.number, h.head)
	if h.kind.event == remark.event {
		text := "The plan looks good to me."
		if h.kind.command {
			// The reply names the unknown flag, and so the webhook.
			text = "sluice plan --" + h.id()
		}
		about = fmt.Sprintf(`"issue": {"number": %d, "pull_request": {}}, "comment": {"id": %d, "user": {"login": "author"}, "body": %q}`,
			h.number, 1e9+h.serial, text)
	}
	return fmt.Appendf(nil, `{"action": %q, "repository": {"full_name": %q}, %s, "links": [%s{}]}`, h.kind.action, h.repo.ID().Path, about, ballast)
}

// replies counts the answers to a command on its pull request.
func (h hook) replies(ctx context.Context) (count int, err error) {
	if !h.kind.command {
		return 0, nil
	}
	page, err := h.repo.See(ctx, h.number)
	for _, comment := range page.Comments {
		if strings.Contains(comment.Body, h.id()) {
			count++
		}
	}
	return count, err
}

type sender struct {
	url, secret string
	client      *http.Client
}

// newSender does as a forge does: a connection for each webhook, and ten seconds for its answer.
func newSender(url, secret string) sender {
	return sender{url, secret, &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}}
}

func (s sender) post(ctx context.Context, h hook) error {
	payload, mac := h.payload(), hmac.New(sha256.New, []byte(s.secret))
	mac.Write(payload)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "X-Github-Event": {h.kind.event}, "X-Github-Delivery": {h.id()},
		"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))},
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusAccepted {
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	return err
}
