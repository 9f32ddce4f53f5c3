package github

import (
	"context"
	"errors"
	"net/http"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// identity is who Sluice is on GitHub: a user with a token, or an App.
type identity interface {
	login(ctx context.Context) (string, error)
	credential(ctx context.Context, owner, name string) (credential, error)
	describe(ctx context.Context) (vcs.Credential, error)
	lacks(ctx context.Context, c *repoClient) ([]vcs.Need, error)
}

// credential is a token, and the client that tracks its rate limit.
type credential struct {
	token secret.Value
	http  *http.Client
}

func newIdentity(config Config, api endpoints) (identity, error) {
	isApp := config.AppID != 0 || config.AppKey != ""
	switch {
	case isApp && config.Token != "":
		return nil, errors.New("give a token or an App, not both")
	case isApp:
		return newApp(config.AppID, config.AppKey, api)
	case config.Token == "":
		return nil, errors.New("a token, or an App's id and key, is required")
	}
	client := transport.NewClient(transport.Config{
		Forge:          "GitHub",
		OnUnauthorized: "the token is wrong, expired or revoked, so give Sluice a new one",
		OnForbidden:    "check that the bot can write to the repository, and that its token has the permissions in docs/github.md",
		Quotas:         api.quotas,
	})
	return &user{api: api, access: credential{token: config.Token, http: client}}, nil
}

type user struct {
	api    endpoints
	access credential
}

func (u *user) login(ctx context.Context) (string, error) {
	account, _, err := u.api.client(u.access).Users.Get(ctx, "")
	return account.GetLogin(), err
}

func (u *user) credential(context.Context, string, string) (credential, error) { return u.access, nil }
