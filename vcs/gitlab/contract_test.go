package gitlab

import (
	"testing"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/contract"
)

var subject = contract.Subject{
	Name: "GitLab", PullSign: "!", PageSize: 100,
	Start: func(t *testing.T) (forgetest.World, error) { return forgetest.NewGitLab(t.TempDir()) },
	Connect: func(a forgetest.Account) (vcs.Forge, error) {
		return New(Config{URL: a.URL, Token: secret.Value(a.Token), WebhookSecret: secret.Value(a.WebhookSecret)})
	},
	Sign: func(d contract.Delivery, webhookSecret string) { d.Header.Set("X-Gitlab-Token", webhookSecret) },
}

func TestContract(t *testing.T) {
	t.Parallel()
	contract.Run(t, subject)
}

const noteOn = `"noteable_type"` //nolint:misspell // GitLab's spelling.

// noteBody is a Note Hook as a server before 16.11 sends it, with more attributes added.
func noteBody(attributes string) string {
	return `{"user":{"username":"author"},"project":{"path_with_namespace":"acme/platform/infra"},"merge_request":{"id":900,"iid":7},
		"object_attributes":{"id":9,"note":"plan",` + noteOn + `:"MergeRequest",` + attributes + `}}`
}
