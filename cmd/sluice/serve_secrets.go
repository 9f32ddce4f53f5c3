package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/textfile"
)

// secretOption is a secret that can be given as it is, or in a file.
type secretOption struct {
	flag, usage string
	value       *secret.Value
	file        *string
}

func (o *serveOptions) secrets() []secretOption {
	return []secretOption{
		{"database-url", "`URL` of the PostgreSQL that replicas and workers share", &o.DatabaseURL, &o.DatabaseURLFile},
		{"encryption-key", "`key` of that database's files: 32 bytes in base64", &o.EncryptionKey, &o.EncryptionKeyFile},
		{"api-token", "token that signs in as an admin (default: one made in the data directory)", &o.APIToken, &o.APITokenFile},
		{"metrics-token", "token that opens /metrics and nothing else", &o.MetricsToken, &o.MetricsTokenFile},
		{"oidc-client-secret", "Sluice's client secret at the OIDC provider", &o.OIDCClientSecret, &o.OIDCClientSecretFile},
		{"github-token", "GitHub access token", &o.GitHubToken, &o.GitHubTokenFile},
		{"github-app-key", "GitHub App's private key, in PEM", &o.GitHubAppKey, &o.GitHubAppKeyFile},
		{"github-webhook-secret", "secret of the GitHub webhook", &o.GitHubWebhookSecret, &o.GitHubWebhookSecretFile},
		{"gitlab-token", "GitLab access token", &o.GitLabToken, &o.GitLabTokenFile},
		{"gitlab-webhook-secret", "secret or signing token of the GitLab webhook", &o.GitLabWebhookSecret, &o.GitLabWebhookSecretFile},
		{"gitea-token", "Gitea access token", &o.GiteaToken, &o.GiteaTokenFile},
		{"gitea-webhook-secret", "secret of the Gitea webhook", &o.GiteaWebhookSecret, &o.GiteaWebhookSecretFile},
		{"module-token", "read-only token for private modules, which a pull request's code can read", &o.ModuleToken, &o.ModuleTokenFile},
	}
}

// clearSecret lets either form of a secret override both forms from a weaker source.
func (o *serveOptions) clearSecret(flag string) {
	for _, option := range o.secrets() {
		if option.flag == strings.TrimSuffix(flag, "-file") {
			*option.value, *option.file = "", ""
		}
	}
}

func (o *serveOptions) readSecrets(flags *pflag.FlagSet) error {
	for _, option := range o.secrets() {
		if flags.Lookup(option.flag) == nil {
			continue
		}
		if flags.Changed(option.flag) {
			o.secretArguments = append(o.secretArguments, "--"+option.flag)
		}
		text := option.value.Reveal()
		if *option.file != "" {
			if text != "" {
				return fmt.Errorf("give --%s or --%[1]s-file, not both", option.flag)
			}
			raw, err := textfile.Read(*option.file)
			if err != nil {
				return fmt.Errorf("--%s-file: %w", option.flag, err)
			}
			if text = strings.TrimSpace(string(raw)); text == "" {
				return fmt.Errorf("--%s-file: %s is empty", option.flag, *option.file)
			}
		}
		*option.value = secret.Value(trimSaved(text))
	}
	return nil
}

func (o *serveOptions) secretValues() []secret.Value {
	values := o.databasePassword()
	for _, entry := range o.Notify {
		values = append(values, entry.URL)
	}
	for _, option := range o.secrets() {
		// The token for modules is not the server's own: runs get it.
		if *option.value != "" && option.value != &o.ModuleToken {
			values = append(values, *option.value)
		}
	}
	return values
}
