package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/gitea"
	"github.com/sluice/sluice/vcs/github"
	"github.com/sluice/sluice/vcs/gitlab"
)

// forges sets up each forge that has any of its flags given.
func (o *serveOptions) forges() ([]vcs.Forge, error) {
	var forges []vcs.Forge
	for _, kind := range []struct {
		name, url     string
		hasCredential bool
		webhookSecret secret.Value
		open          func() (vcs.Forge, error)
	}{
		{"GitHub", o.GitHubURL, o.GitHubToken != "" || o.GitHubAppID != 0 || o.GitHubAppKey != "", o.GitHubWebhookSecret, func() (vcs.Forge, error) {
			return github.New(github.Config{
				URL: o.GitHubURL, Token: o.GitHubToken, AppID: o.GitHubAppID, AppKey: o.GitHubAppKey, WebhookSecret: o.GitHubWebhookSecret,
			})
		}},
		{"GitLab", o.GitLabURL, o.GitLabToken != "", o.GitLabWebhookSecret, func() (vcs.Forge, error) {
			return gitlab.New(gitlab.Config{URL: o.GitLabURL, Token: o.GitLabToken, WebhookSecret: o.GitLabWebhookSecret})
		}},
		{"Gitea", o.GiteaURL, o.GiteaToken != "", o.GiteaWebhookSecret, func() (vcs.Forge, error) {
			return gitea.New(gitea.Config{URL: o.GiteaURL, Token: o.GiteaToken, WebhookSecret: o.GiteaWebhookSecret})
		}},
	} {
		prefix := "--" + strings.ToLower(kind.name)
		switch {
		case kind.url == "" && !kind.hasCredential && kind.webhookSecret == "":
			continue
		case !kind.hasCredential:
			return nil, fmt.Errorf("%s needs %s-token", kind.name, prefix)
		case kind.webhookSecret == "":
			return nil, fmt.Errorf("%s needs %s-webhook-secret; without a webhook secret anyone could send commands", kind.name, prefix)
		}
		forge, err := kind.open()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", kind.name, err)
		}
		forges = append(forges, forge)
	}
	if len(forges) == 0 {
		return nil, errors.New("no forge is set up: give --github-token, --gitlab-token or --gitea-token, each with its webhook secret")
	}
	return forges, nil
}
