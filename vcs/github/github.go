// Package github adapts github.com, GHE.com and GitHub Enterprise Server to vcs.Forge.
package github

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Config takes either a Token, or an AppID with its AppKey.
type Config struct {
	// URL is the web address; https://github.com unless set.
	URL   string
	Token secret.Value
	AppID int64
	// AppKey is the App's private key, in PEM.
	AppKey        secret.Value
	WebhookSecret secret.Value
}

// Forge is one GitHub server.
type Forge struct {
	site          site.Site
	api           endpoints
	identity      identity
	webhookSecret secret.Value
}

var _ vcs.Forge = (*Forge)(nil)

// New checks config, without a network call.
func New(config Config) (*Forge, error) {
	address, err := site.Parse(cmp.Or(config.URL, "https://github.com"))
	if err != nil {
		return nil, err
	}
	api, err := endpointsOf(address)
	if err != nil {
		return nil, err
	}
	if config.WebhookSecret == "" {
		return nil, errors.New("a webhook secret is required")
	}
	identity, err := newIdentity(config, api)
	if err != nil {
		return nil, err
	}
	return &Forge{site: address, api: api, identity: identity, webhookSecret: config.WebhookSecret}, nil
}

// Traits implements vcs.Forge.
func (f *Forge) Traits() vcs.Traits {
	// GitHub's error names 65,536 characters; as many bytes are safe on any server.
	return vcs.Traits{Name: "GitHub", Host: f.site.Host, CommentLimit: 65536, PullSign: "#"}
}

// PullRef implements vcs.Forge.
func (*Forge) PullRef(number int) string { return "refs/pull/" + strconv.Itoa(number) + "/head" }

// Self implements vcs.Forge.
func (f *Forge) Self(ctx context.Context) (string, error) {
	login, err := f.identity.login(ctx)
	return login, transport.Failed(err, "reading the bot's account")
}

// Repo implements vcs.Forge.
func (f *Forge) Repo(ctx context.Context, repo vcs.Repo) (vcs.RepoInfo, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.RepoInfo{}, err
	}
	found, _, err := c.Repositories.Get(ctx, c.owner, c.name)
	if err != nil {
		return vcs.RepoInfo{}, transport.Failed(err, "reading %s", repo)
	}
	return vcs.RepoInfo{Path: found.GetFullName(), DefaultBranch: found.GetDefaultBranch(), Public: !found.GetPrivate()}, nil
}

// Remote implements vcs.Forge.
func (f *Forge) Remote(ctx context.Context, repo vcs.Repo) (vcs.Remote, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.Remote{}, err
	}
	return vcs.Remote{URL: f.site.CloneURL(repo), User: "x-access-token", Password: c.token}, nil
}

// repoClient calls the API with the credential for one repository.
type repoClient struct {
	*gh.Client
	owner, name string
	token       secret.Value
	graphQLURL  string
}

func (f *Forge) open(ctx context.Context, repo vcs.Repo) (*repoClient, error) {
	owner, name, err := f.site.Split(repo)
	if err != nil {
		return nil, err
	}
	access, err := f.identity.credential(ctx, owner, name)
	if err != nil {
		return nil, transport.Failed(err, "signing in for %s", repo)
	}
	return &repoClient{Client: f.api.client(access), owner: owner, name: name, token: access.token, graphQLURL: f.api.graphQL}, nil
}

func allPages[T any](list func(gh.ListOptions) ([]T, *gh.Response, error)) ([]T, error) {
	var all []T
	for page := 1; page != 0; {
		items, response, err := list(gh.ListOptions{Page: page, PerPage: 100})
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		page = response.NextPage
	}
	return all, nil
}
