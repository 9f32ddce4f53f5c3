package server

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/server/internal/notify"
)

func TestBadDriftAndNotifySettingsNameTheirCause(t *testing.T) {
	const hook = "https://chat.test/secret-path"
	for want, config := range map[string]Config{
		"expected exactly 5 fields": {Drift: Drift{Schedule: "0 6 * *"}},
		"empty spec":                {Drift: Drift{Repos: []string{"*"}}},
		"only a time zone":          {Drift: Drift{Schedule: "CRON_TZ=UTC"}},
		"bad location":              {Drift: Drift{Schedule: "CRON_TZ=Mars/Base 0 6 * * *"}},
		"never comes":               {Drift: Drift{Schedule: "0 0 30 2 *"}},
		"less than a second":        {Drift: Drift{Schedule: "@every -1h"}},
		`"infra" in repos`:          {Drift: Drift{Schedule: "CRON_TZ=Europe/Paris 0 6 * * *", Repos: []string{"infra"}}},
		"on no forge":               {Drift: Drift{Schedule: "@daily", Repos: []string{"forge.test/acme/infra"}}},
		"must give an address":      {Notify: []Receiver{{URL: "chat.test/secret-path"}}},
		"is no format":              {Notify: []Receiver{{URL: hook, Format: "teams"}}},
		"entry 2 of notify":         {Notify: []Receiver{{URL: hook}, {URL: hook, Events: []notify.Event{"applied"}}}},
	} {
		if err := config.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret-path") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
