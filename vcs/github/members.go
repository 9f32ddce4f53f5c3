package github

import (
	"context"
	"errors"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// CanWrite implements vcs.Forge.
func (f *Forge) CanWrite(ctx context.Context, repo vcs.Repo, user string) (bool, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return false, err
	}
	can, err := c.canWrite(ctx, user)
	return can, transport.Failed(err, "reading the rights of %s on %s", user, repo)
}

func (c *repoClient) canWrite(ctx context.Context, user string) (bool, error) {
	if !site.ValidName(user) {
		return false, nil
	}
	level, _, err := c.Repositories.GetPermissionLevel(ctx, c.owner, c.name, user)
	if errors.Is(err, vcs.ErrNotFound) {
		return false, nil
	}
	// The maintain role shows as write, and triage as read.
	return level.GetPermission() == "admin" || level.GetPermission() == "write", err
}

// InTeam implements vcs.Forge.
func (f *Forge) InTeam(ctx context.Context, repo vcs.Repo, team, user string) (bool, error) {
	org, slug, ok := site.SplitPair(team)
	if !ok || !site.ValidName(user) {
		return false, nil
	}
	c, err := f.open(ctx, repo)
	if err != nil {
		return false, err
	}
	membership, _, err := c.Teams.GetTeamMembershipBySlug(ctx, org, slug, user)
	if errors.Is(err, vcs.ErrNotFound) {
		return false, nil
	}
	// Someone who is only invited is "pending".
	return membership.GetState() == "active", transport.Failed(err, "looking for %s in %s", user, team)
}
