package github

import (
	"context"
	"errors"

	gh "github.com/google/go-github/v62/github"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/inspect"
	"github.com/sluice/sluice/vcs/internal/transport"
)

var neededEvents = []inspect.Event{
	{Key: "pull_request", Label: "Pull requests"},
	{Key: "pull_request_review", Label: "Pull request reviews"},
	{Key: "issue_comment", Label: "Issue comments"},
}

// Hooks implements vcs.Inspector.
func (f *Forge) Hooks(ctx context.Context, repo vcs.Repo) (vcs.Hooks, error) {
	c, err := f.open(ctx, repo)
	if err != nil {
		return vcs.Hooks{}, err
	}
	found, _, err := c.Repositories.Get(ctx, c.owner, c.name)
	if err != nil {
		return vcs.Hooks{}, transport.Failed(err, "reading %s", repo)
	}
	sources := []inspect.Source{hookSource(vcs.OnRepo, func(page gh.ListOptions) ([]*gh.Hook, *gh.Response, error) {
		return c.Repositories.ListHooks(ctx, c.owner, c.name, &page)
	})}
	if found.GetOwner().GetType() != "User" {
		sources = append(sources, hookSource(vcs.OnOrganization, func(page gh.ListOptions) ([]*gh.Hook, *gh.Response, error) {
			return c.Organizations.ListHooks(ctx, c.owner, &page)
		}))
	}
	if a, ok := f.identity.(*app); ok {
		sources = append(sources, inspect.Source{Place: vcs.OnApp, List: func() ([]vcs.Hook, error) { return a.hook(ctx, c) }})
	}
	return inspect.Hooks(repo, sources...)
}

func hookSource(place vcs.HookPlace, list func(gh.ListOptions) ([]*gh.Hook, *gh.Response, error)) inspect.Source {
	return inspect.Source{Place: place, List: func() ([]vcs.Hook, error) {
		listed, err := allPages(list)
		var hooks []vcs.Hook
		for _, h := range listed {
			hook := vcs.Hook{URL: h.GetConfig().GetURL(), Active: h.GetActive(), LacksEvents: inspect.Lacking(neededEvents, h.Events)}
			if status, _ := h.LastResponse["status"].(string); status != "" && status != "unused" {
				code, _ := h.LastResponse["code"].(float64)
				message, _ := h.LastResponse["message"].(string)
				hook.Last = &vcs.HookDelivery{Status: int(code), Message: message}
			}
			hooks = append(hooks, hook)
		}
		return hooks, err
	}}
}

// hook gives the App's own webhook, of which GitHub does not tell whether it is active.
func (a *app) hook(ctx context.Context, c *repoClient) ([]vcs.Hook, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	config, _, err := client.Apps.GetHookConfig(ctx)
	if errors.Is(err, vcs.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	installation, _, err := client.Apps.FindRepositoryInstallation(ctx, c.owner, c.name)
	if err != nil {
		return nil, err
	}
	hook := vcs.Hook{URL: config.GetURL(), Active: true, LacksEvents: inspect.Lacking(neededEvents, installation.Events)}
	// The App's deliveries are those of all its repositories, newest first.
	deliveries, _, err := client.Apps.ListHookDeliveries(ctx, &gh.ListCursorOptions{PerPage: 100})
	if err != nil {
		return nil, err
	}
	repo, _, err := c.Repositories.Get(ctx, c.owner, c.name)
	if err != nil {
		return nil, err
	}
	for _, delivery := range deliveries {
		if delivery.RepositoryID == nil || delivery.GetRepositoryID() == repo.GetID() {
			hook.Last = &vcs.HookDelivery{Status: delivery.GetStatusCode(), Message: delivery.GetStatus()}
			break
		}
	}
	return []vcs.Hook{hook}, nil
}
