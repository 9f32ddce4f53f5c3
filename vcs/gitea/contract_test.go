package gitea

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"testing"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/internal/testing/testtools"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/contract"
)

var subject = contract.Subject{
	Name: "Gitea", PullSign: "#", PageSize: 10,
	Start: func(t *testing.T) (forgetest.World, error) {
		return forgetest.NewGitea(t.Context(), t.TempDir(), testtools.Program(t, "gitea"))
	},
	Connect: func(a forgetest.Account) (vcs.Forge, error) {
		return New(Config{URL: a.URL, Token: secret.Value(a.Token), WebhookSecret: secret.Value(a.WebhookSecret)})
	},
	Sign: sign,
}

func sign(d contract.Delivery, webhookSecret string) {
	mac := hmac.New(sha256.New, []byte(webhookSecret))
	mac.Write(d.Body)
	d.Header.Set("X-Gitea-Signature", hex.EncodeToString(mac.Sum(nil)))
}

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, subject)
}

const commentHook = `{"action":"created","is_pull":true,"repository":{"full_name":"acme/infra"},"issue":{"number":7},
	"comment":{"id":9,"body":"plan","user":{"login":"author"},"created_at":"2026-01-02T03:04:05+02:00"}}`
