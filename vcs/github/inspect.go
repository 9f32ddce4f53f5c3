package github

import (
	"context"
	"slices"
	"strings"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

var _ vcs.Inspector = (*Forge)(nil)

// Credential implements vcs.Inspector.
func (f *Forge) Credential(ctx context.Context) (vcs.Credential, error) {
	found, err := f.identity.describe(ctx)
	return found, transport.Failed(err, "reading the bot's account")
}

func (u *user) describe(ctx context.Context) (vcs.Credential, error) {
	account, response, err := u.api.client(u.access).Users.Get(ctx, "")
	if err != nil {
		return vcs.Credential{}, err
	}
	found := vcs.Credential{Login: account.GetLogin(), Expires: response.TokenExpiration.Time}
	// Only a classic token has scopes.
	scopes := response.Header.Values("X-OAuth-Scopes")
	if len(scopes) == 0 {
		return found, nil
	}
	found.Grants = strings.Fields(strings.ReplaceAll(scopes[0], ",", " "))
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(found.Grants, name) })
	}
	switch {
	case has("repo"):
	case has("public_repo"):
		found.Lacks = append(found.Lacks, vcs.Need{Name: "the scope repo", OnlyFor: "private repositories"})
	default:
		found.Lacks = append(found.Lacks, vcs.Need{Name: "the scope repo"})
	}
	if !has("read:org", "write:org", "admin:org") {
		found.Lacks = append(found.Lacks, vcs.Need{Name: "the scope read:org", OnlyFor: "teams in approvers"})
	}
	return found, nil
}

func (a *app) describe(ctx context.Context) (vcs.Credential, error) {
	client, err := a.client()
	if err != nil {
		return vcs.Credential{}, err
	}
	self, _, err := client.Apps.Get(ctx, "")
	found := vcs.Credential{Login: self.GetSlug() + "[bot]"}
	found.Grants, found.Lacks = judgePermissions(self.GetPermissions())
	return found, err
}

func judgePermissions(p *gh.InstallationPermissions) (grants []string, lacks []vcs.Need) {
	for _, right := range []struct{ name, has, needs, onlyFor string }{
		{"Contents", p.GetContents(), "read", ""},
		{"Contents", p.GetContents(), "write", "automerge"},
		{"Pull requests", p.GetPullRequests(), "write", ""},
		{"Issues", p.GetIssues(), "write", ""},
		{"Commit statuses", p.GetStatuses(), "write", ""},
		{"Checks", p.GetChecks(), "read", "required checks of other systems"},
		{"Metadata", p.GetMetadata(), "read", ""},
		{"Members", p.GetMembers(), "read", "teams in approvers"},
	} {
		if right.has != "" {
			grants = append(grants, right.name+": "+right.has)
		}
		if right.has != right.needs && right.has != "write" {
			lacks = append(lacks, vcs.Need{Name: "the permission " + right.name + ": " + right.needs, OnlyFor: right.onlyFor})
		}
	}
	return slices.Compact(grants), lacks
}

// Lacks implements vcs.Inspector.
func (f *Forge) Lacks(ctx context.Context, repo vcs.Repo) ([]vcs.Need, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return nil, err
	}
	lacks, err := f.identity.lacks(ctx, c)
	return lacks, transport.Failed(err, "reading the bot's rights on %s", repo)
}

func (*user) lacks(ctx context.Context, c *repoClient) ([]vcs.Need, error) {
	found, _, err := c.Repositories.Get(ctx, c.owner, c.name)
	if err != nil || found.Permissions["push"] {
		return nil, err
	}
	return []vcs.Need{{Name: "write access"}}, nil
}

// lacks goes by the installation, whose owner may not have accepted all that the App asks for.
func (a *app) lacks(ctx context.Context, c *repoClient) ([]vcs.Need, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	installation, _, err := client.Apps.FindRepositoryInstallation(ctx, c.owner, c.name)
	if err != nil {
		return nil, err
	}
	_, lacks := judgePermissions(installation.GetPermissions())
	return lacks, nil
}
