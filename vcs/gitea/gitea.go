// Package gitea adapts Gitea to vcs.Forge.
package gitea

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Config is the bot's access to Gitea.
type Config struct {
	// URL is the web address, which may have a path.
	URL           string
	Token         secret.Value
	WebhookSecret secret.Value
}

// Forge is one Gitea server.
type Forge struct {
	site          site.Site
	http          *http.Client
	token         secret.Value
	webhookSecret secret.Value
}

var _ vcs.Forge = (*Forge)(nil)

// New checks config, without a network call.
func New(config Config) (*Forge, error) {
	address, err := site.Parse(config.URL)
	switch {
	case err != nil:
		return nil, err
	case strings.HasSuffix(address.URL, "/api/v1"):
		return nil, errors.New("the URL must be the web address, not the API's")
	case config.Token == "":
		return nil, errors.New("a token is required")
	case config.WebhookSecret == "":
		return nil, errors.New("a webhook secret is required")
	}
	client := transport.NewClient(transport.Config{
		Forge:          "Gitea",
		OnUnauthorized: "the token is wrong or was deleted, so give Sluice a new one",
		OnForbidden:    "check that the bot administers the repository, and that its token has the scopes in docs/gitea.md",
	})
	return &Forge{site: address, http: client, token: config.Token, webhookSecret: config.WebhookSecret}, nil
}

// Traits implements vcs.Forge.
func (f *Forge) Traits() vcs.Traits {
	// Gitea sets no limit. This one leaves room for JSON's escapes under the
	// 1 MB that a proxy in front of it often allows.
	return vcs.Traits{Name: "Gitea", Host: f.site.Host, CommentLimit: 256 << 10, PullSign: "#"}
}

// PullRef implements vcs.Forge.
func (*Forge) PullRef(number int) string { return "refs/pull/" + strconv.Itoa(number) + "/head" }

// Self implements vcs.Forge.
func (f *Forge) Self(ctx context.Context) (string, error) {
	client, err := f.client(ctx)
	if err != nil {
		return "", err
	}
	user, _, err := client.GetMyUserInfo()
	return login(user), transport.Failed(err, "reading the bot's account")
}

// Repo implements vcs.Forge.
func (f *Forge) Repo(ctx context.Context, repo vcs.Repo) (vcs.RepoInfo, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.RepoInfo{}, err
	}
	found, _, err := c.GetRepo(c.owner, c.name)
	if err != nil {
		return vcs.RepoInfo{}, transport.Failed(err, "reading %s", repo)
	}
	return vcs.RepoInfo{Path: found.FullName, DefaultBranch: found.DefaultBranch, Public: !found.Private && !found.Internal}, nil
}

// Remote implements vcs.Forge.
func (f *Forge) Remote(_ context.Context, repo vcs.Repo) (vcs.Remote, error) {
	if _, _, err := f.site.Split(repo); err != nil {
		return vcs.Remote{}, err
	}
	return vcs.Remote{URL: f.site.CloneURL(repo), User: "sluice", Password: f.token}, nil
}

// client makes an SDK client for one call, because the SDK keeps its context in
// the client. With no version to find out, that needs no network.
func (f *Forge) client(ctx context.Context) (*sdk.Client, error) {
	return sdk.NewClient(f.site.URL,
		sdk.SetContext(ctx), sdk.SetHTTPClient(f.http), sdk.SetToken(f.token.Reveal()),
		sdk.SetUserAgent("sluice"), sdk.SetGiteaVersion(""))
}

// repoClient is a client for one call on one repository.
type repoClient struct {
	*sdk.Client
	owner, name string
}

func (f *Forge) open(ctx context.Context, repo vcs.Repo) (*repoClient, error) {
	owner, name, err := f.site.Split(repo)
	if err != nil {
		return nil, err
	}
	client, err := f.client(ctx)
	return &repoClient{Client: client, owner: owner, name: name}, err
}

// allPages goes by the total, since a server may cap the page size silently and
// not every list has a Link header.
func allPages[T any](list func(sdk.ListOptions) ([]T, *sdk.Response, error)) ([]T, error) {
	var all []T
	for page := 1; ; page++ {
		items, response, err := list(sdk.ListOptions{Page: page, PageSize: 50})
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		total, err := strconv.Atoi(response.Header.Get("X-Total-Count"))
		if len(items) == 0 || err == nil && len(all) >= total {
			return all, nil
		}
	}
}

func login(user *sdk.User) string {
	if user == nil {
		return ""
	}
	return user.UserName
}
