package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
)

// commentEvent is GitHub's webhook for a comment.
func (p *pull) commentEvent(user, body string, id int) string {
	return fmt.Sprintf(`{"action": "created", "repository": {"full_name": %q}, "issue": {"number": %d, "pull_request": {}},
		"comment": {"id": %d, "user": {"login": %q}, "body": %q}}`, p.repo.ID().Path, p.number, id, user, body)
}

func (s *sluice) deliver(event string, wantCode int, want string) {
	s.t.Helper()
	s.deliverSigned(s.account.WebhookSecret, event, wantCode, want)
}

func (s *sluice) deliverSigned(secret, event string, wantCode int, want string) {
	s.t.Helper()
	if code, text := s.postSigned(secret, event); code != wantCode || !strings.Contains(text, want) {
		s.t.Errorf("got %d %q, want %d %q", code, text, wantCode, want)
	}
}

func (s *sluice) postSigned(secret, event string) (int, string) {
	s.t.Helper()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(event))
	return s.call(http.MethodPost, "/events", http.Header{
		"Content-Type": {"application/json"}, "X-Github-Event": {"issue_comment"}, "X-Github-Delivery": {"1"},
		"X-Hub-Signature-256": {"sha256=" + hex.EncodeToString(mac.Sum(nil))},
	}, strings.NewReader(event))
}
