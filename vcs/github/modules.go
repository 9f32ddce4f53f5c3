package github

import (
	"context"
	"errors"
	"strings"
	"time"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// A run cannot renew its token, so it gets one with most of its hour left.
const minModuleTokenLife = 45 * time.Minute

// ModuleToken gives a token that can read, and only read, the code of all the
// repositories of repo's owner on which the App is installed.
func (f *Forge) ModuleToken(ctx context.Context, repo vcs.Repo) (secret.Value, error) {
	owner, name, err := f.site.Split(repo)
	if err != nil {
		return "", err
	}
	a, isApp := f.identity.(*app)
	if !isApp {
		return "", errors.New("only an App can make a token for private modules")
	}
	token, err := a.moduleToken(ctx, owner, name)
	return token, transport.Failed(err, "making a read-only token for %s", owner)
}

func (a *app) moduleToken(ctx context.Context, owner, name string) (secret.Value, error) {
	// With no slash, this is the key of no repository's grant.
	key := strings.ToLower(owner)
	a.mu.Lock()
	kept := a.grants[key]
	a.mu.Unlock()
	if time.Until(kept.expires) > minModuleTokenLife {
		return kept.token, nil
	}

	client, err := a.client()
	if err != nil {
		return "", err
	}
	installation, _, err := client.Apps.FindRepositoryInstallation(ctx, owner, name)
	if err != nil {
		return "", err
	}
	made, _, err := client.Apps.CreateInstallationToken(ctx, installation.GetID(), &gh.InstallationTokenOptions{
		Permissions: &gh.InstallationPermissions{Contents: new("read"), Metadata: new("read")},
	})
	if err != nil {
		return "", err
	}
	token := secret.Value(made.GetToken())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.grants[key] = grant{credential: credential{token: token}, expires: made.GetExpiresAt().Time}
	return token, nil
}
