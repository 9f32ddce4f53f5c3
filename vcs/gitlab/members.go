package gitlab

import (
	"context"
	"errors"

	gl "gitlab.com/gitlab-org/api/client-go"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/site"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// CanWrite implements vcs.Forge.
func (f *Forge) CanWrite(ctx context.Context, repo vcs.Repo, user string) (bool, error) {
	if err := f.site.Check(repo); err != nil {
		return false, err
	}
	var member *gl.ProjectMember
	id, err := f.userID(ctx, user)
	if err == nil {
		member, _, err = f.api.ProjectMembers.GetInheritedProjectMember(repo.Path, id, gl.WithContext(ctx))
	}
	if err != nil {
		return false, transport.Failed(unlessMissing(err), "reading the rights of %s on %s", user, repo)
	}
	return member.State == "active" && member.AccessLevel >= gl.DeveloperPermissions, nil
}

// InTeam implements vcs.Forge. Members of a parent group are members too.
func (f *Forge) InTeam(ctx context.Context, _ vcs.Repo, team, user string) (bool, error) {
	if !site.ValidPath(team) {
		return false, nil
	}
	var member *gl.GroupMember
	id, err := f.userID(ctx, user)
	if err == nil {
		member, _, err = f.api.GroupMembers.GetInheritedGroupMember(team, id, gl.WithContext(ctx))
	}
	if err != nil {
		return false, transport.Failed(unlessMissing(err), "looking for %s in %s", user, team)
	}
	return member.State == "active" && member.AccessLevel >= gl.GuestPermissions, nil
}

func (f *Forge) userID(ctx context.Context, name string) (int64, error) {
	// An empty name would list every user.
	if !site.ValidName(name) {
		return 0, vcs.ErrNotFound
	}
	users, _, err := f.api.Users.ListUsers(&gl.ListUsersOptions{Username: &name}, gl.WithContext(ctx))
	if err != nil {
		return 0, err
	}
	if len(users) != 1 {
		return 0, vcs.ErrNotFound
	}
	return users[0].ID, nil
}

func unlessMissing(err error) error {
	if errors.Is(err, vcs.ErrNotFound) {
		return nil
	}
	return err
}
