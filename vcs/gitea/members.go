package gitea

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// CanWrite implements vcs.Forge.
func (f *Forge) CanWrite(ctx context.Context, repo vcs.Repo, user string) (bool, error) {
	c, err := f.open(ctx, repo)
	if err != nil || !site.ValidName(user) {
		return false, err
	}
	can, err := c.canWrite(user)
	return can, transport.Failed(unlessMissing(err), "reading the rights of %s on %s", user, repo)
}

func (c *repoClient) canWrite(user string) (bool, error) {
	result, _, err := c.CollaboratorPermission(c.owner, c.name, user)
	if err != nil || result == nil {
		return false, err
	}
	if writes(result.Permission) {
		return true, nil
	}
	return c.writesThroughTeam(user)
}

// writesThroughTeam finds the rights that the permission call leaves out since
// Gitea 1.24: those that a team has to the code alone.
func (c *repoClient) writesThroughTeam(user string) (bool, error) {
	teams, _, err := c.GetRepoTeams(c.owner, c.name)
	if _, ownedByUser := transport.Refused(err, http.StatusMethodNotAllowed); ownedByUser {
		return false, nil
	}
	for _, team := range teams {
		if writes(team.Permission) || !writes(sdk.AccessMode(team.UnitsMap[string(sdk.RepoUnitCode)])) {
			continue
		}
		// A team that the bot cannot see into matters only if no other has the user.
		member, memberErr := c.isMember(team, user)
		if member {
			return true, nil
		}
		err = cmp.Or(err, memberErr)
	}
	return false, err
}

func writes(mode sdk.AccessMode) bool {
	return mode == sdk.AccessModeWrite || mode == sdk.AccessModeAdmin || mode == sdk.AccessModeOwner
}

// InTeam implements vcs.Forge.
func (f *Forge) InTeam(ctx context.Context, repo vcs.Repo, team, user string) (bool, error) {
	org, name, ok := site.SplitPair(team)
	c, err := f.open(ctx, repo)
	if err != nil || !ok || !site.ValidName(user) {
		return false, err
	}
	in, err := c.inTeam(org, name, user)
	return in, transport.Failed(unlessMissing(err), "looking for %s in %s", user, team)
}

func (c *repoClient) inTeam(org, name, user string) (bool, error) {
	// The search finds only the bot's own teams, even if it owns the organization.
	teams, err := allPages(func(page sdk.ListOptions) ([]*sdk.Team, *sdk.Response, error) {
		return c.ListOrgTeams(org, sdk.ListTeamsOptions{ListOptions: page})
	})
	if refusal, ok := transport.Refused(err, http.StatusForbidden); ok {
		refusal.Advice = "add the bot to the team, and give its token the read:organization scope"
	}
	i := slices.IndexFunc(teams, func(team *sdk.Team) bool { return strings.EqualFold(team.Name, name) })
	if i < 0 {
		return false, err
	}
	return c.isMember(teams[i], user)
}

func (c *repoClient) isMember(team *sdk.Team, user string) (bool, error) {
	_, _, err := c.GetTeamMember(team.ID, user)
	if refusal, ok := transport.Refused(err, http.StatusForbidden); ok {
		refusal.Advice = "add the bot to the team " + team.Name + ", or make it an owner of the organization"
	}
	return err == nil, unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, vcs.ErrNotFound) {
		return nil
	}
	return err
}
