package vcs

import (
	"context"
	"time"
)

// Inspector tells whether a forge is set up as Sluice needs it. It changes no
// setting there. Its errors are as those of Forge, and every adapter is one.
type Inspector interface {
	Credential(ctx context.Context) (Credential, error)
	// Lacks names the rights on a repository that the bot needs and has not got.
	Lacks(ctx context.Context, repo Repo) ([]Need, error)
	// Hooks returns the webhooks that may cover a repository. One that the bot
	// may not see is no error.
	Hooks(ctx context.Context, repo Repo) (Hooks, error)
}

// Credential is what a forge tells of the bot's token or App.
type Credential struct {
	Login string
	// Grants are its scopes or permissions; empty if the forge does not tell them.
	Grants []string
	Lacks  []Need
	// Expires is zero if it never does, or the forge does not tell.
	Expires time.Time
}

// Need is a scope, permission or role.
type Need struct {
	Name string
	// OnlyFor names the feature that needs it, if the rest of Sluice works without.
	OnlyFor string
}

// Hooks are the webhooks that the bot can see.
type Hooks struct {
	Seen []Hook
	// Hidden are the places whose webhooks it may not list.
	Hidden []HookPlace
}

// HookPlace is where a webhook is set.
type HookPlace string

// The places.
const (
	OnRepo         HookPlace = "repository"
	OnOrganization HookPlace = "organization"
	OnGroup        HookPlace = "group"
	OnApp          HookPlace = "App"
)

// Hook is one webhook.
type Hook struct {
	Place HookPlace
	// URL may hold another service's secret.
	URL    string
	Active bool
	// ForeignFormat names the kind of payload, if it is one that Sluice cannot read.
	ForeignFormat string
	// LacksEvents are those that Sluice needs, as the forge's settings page calls them.
	LacksEvents []string
	// Last is nil if there was no delivery, or the forge does not tell.
	Last *HookDelivery
}

// HookDelivery is how a webhook was answered.
type HookDelivery struct {
	// Status is zero if no answer came.
	Status  int
	Message string
}
