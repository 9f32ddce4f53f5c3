package environment

import (
	"slices"
	"testing"
)

func TestSecrets(t *testing.T) {
	for _, entry := range []string{
		"AWS_SECRET_ACCESS_KEY=hunter2", "AWS_SESSION_TOKEN=hunter2", "ARM_ACCESS_KEY=hunter2", "GOOGLE_CREDENTIALS=hunter2",
		"PGPASSWORD=hunter2", "PG_CONN_STR=hunter2", "TF_TOKEN_example_name=hunter2", "TF_VAR_db_pass=hunter2",
		"DD_API_KEY=hunter2", "HTTPS_PROXY=http://me:hunter2@proxy.test",
	} {
		if got := Secrets([]string{entry}); !slices.Equal(got, []string{"hunter2"}) {
			t.Errorf("%s gave %q", entry, got)
		}
	}
	ordinary := []string{
		"PATH=/usr/bin", "PWD=/srv/sluice", "AWS_REGION=eu-west-1", "AWS_WEB_IDENTITY_TOKEN_FILE=/run/token",
		"SSH_AUTH_SOCK=/run/agent", "GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json", "USE_TOKEN=true", "key=app.tfstate",
	}
	if got := Secrets(ordinary); len(got) > 0 {
		t.Errorf("%q are taken for secrets", got)
	}
}

func TestScrubNeverMeansInheritEverything(t *testing.T) {
	if kept, _ := Scrub([]string{"SLUICE_API_TOKEN=x"}, nil); kept == nil || len(kept) > 0 {
		t.Errorf("got %#v", kept)
	}
}
