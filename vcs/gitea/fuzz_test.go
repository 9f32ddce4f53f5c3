package gitea

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/vcs/internal/contract"
)

func FuzzParseWebhook(f *testing.F) {
	pull := `{"action":%q,"repository":{"full_name":"acme/infra"},"pull_request":{"number":7,"head":{"sha":"%040d"}}}`
	contract.FuzzWebhook(f, subject,
		contract.Hook("pull_request", fmt.Sprintf(pull, "synchronized", 1)),
		contract.Hook("pull_request_approved", fmt.Sprintf(pull, "reviewed", 2)),
		contract.Hook("issue_comment", commentHook),
		contract.Hook("push", `{}`),
	)
}
