// Package inspect has what the adapters share as a vcs.Inspector.
package inspect

import (
	"errors"
	"net/http"
	"slices"

	"github.com/sluice/sluice/vcs"
	"github.com/sluice/sluice/vcs/internal/transport"
)

// Source is one list of webhooks.
type Source struct {
	Place vcs.HookPlace
	List  func() ([]vcs.Hook, error)
}

// Hooks reads the lists. Forges hide one with 403 or with 404.
func Hooks(repo vcs.Repo, sources ...Source) (vcs.Hooks, error) {
	var hooks vcs.Hooks
	for _, source := range sources {
		seen, err := source.List()
		switch {
		case Forbidden(err) || errors.Is(err, vcs.ErrNotFound):
			hooks.Hidden = append(hooks.Hidden, source.Place)
		case err != nil:
			return vcs.Hooks{}, transport.Failed(err, "listing the %s's webhooks for %s", source.Place, repo)
		}
		for _, hook := range seen {
			hook.Place = source.Place
			hooks.Seen = append(hooks.Seen, hook)
		}
	}
	hooks.Hidden = slices.Compact(hooks.Hidden)
	return hooks, nil
}

// Forbidden reports whether the forge answered 403.
func Forbidden(err error) bool {
	_, forbidden := transport.Refused(err, http.StatusForbidden)
	return forbidden
}

// Event is one that Sluice needs, by its names in the API and on the settings page.
type Event struct{ Key, Label string }

// Lacking returns the labels of the events whose keys a webhook has not got.
func Lacking(needed []Event, keys []string) []string {
	var labels []string
	for _, event := range needed {
		if !slices.Contains(keys, event.Key) && !slices.Contains(keys, "*") {
			labels = append(labels, event.Label)
		}
	}
	return slices.Compact(labels)
}
