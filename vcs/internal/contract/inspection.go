package contract

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

func (s *Scene) hooks(repo vcs.Repo) vcs.Hooks {
	s.Helper()
	hooks, err := s.Forge.(vcs.Inspector).Hooks(s.Ctx, repo)
	s.Must(err)
	return hooks
}

func (s *Scene) onlyHook(repo vcs.Repo) vcs.Hook {
	s.Helper()
	hooks := s.hooks(repo)
	if len(hooks.Seen) != 1 {
		s.Fatalf("got %+v, want one webhook", hooks)
	}
	return hooks.Seen[0]
}

// testInspection needs a double to itself, as an App has one webhook for all repositories.
func testInspection(s *Scene) {
	inspector, repo, isApp := s.Forge.(vcs.Inspector), s.Repo.ID(), s.World.Account().AppID != 0
	var calls []vcs.Call
	credential, err := inspector.Credential(vcs.ObserveCalls(s.Ctx, func(call vcs.Call) { calls = append(calls, call) }))
	s.Must(err)
	Equal(s, "login", credential.Login, s.World.Account().Login)
	Equal(s, "what the credential lacks", credential.Lacks, nil)
	Equal(s, "whether its grants are told", len(credential.Grants) > 0, s.subject.Name != "Gitea")
	if len(calls) == 0 || calls[0].Forge != s.subject.Name || calls[0].Status != http.StatusOK {
		s.Errorf("the observer was told of %+v", calls)
	}
	lacks, err := inspector.Lacks(s.Ctx, repo)
	s.Must(err)
	Equal(s, "what the bot lacks", lacks, nil)

	sound := s.onlyHook(repo)
	if !sound.Active || len(sound.LacksEvents) > 0 || sound.ForeignFormat != "" || sound.Last != nil || !strings.HasPrefix(sound.URL, "http://127.0.0.1:") {
		s.Errorf("a sound webhook shows as %+v", sound)
	}
	if hidden := s.hooks(repo).Hidden; !slices.Contains(hidden, vcs.OnOrganization) && !slices.Contains(hidden, vcs.OnGroup) {
		s.Errorf("hidden are %q, but the bot may not list the owner's webhooks", hidden)
	}
	if s.subject.Name == "GitHub" {
		s.OpenChange()
		for tick := time.Tick(20 * time.Millisecond); sound.Last == nil; <-tick {
			sound = s.onlyHook(repo)
		}
		Equal(s, "the last delivery's status", sound.Last.Status, http.StatusOK)
	}

	other, err := s.World.NewRepo(s.Ctx, forgetest.RepoOptions{Name: "faulty-hook", Files: forgetest.Files{"a": "a"}, WebhookURL: sound.URL, FaultyWebhook: true})
	s.Must(err)
	if faulty := s.onlyHook(other.ID()); faulty.Active != isApp || len(faulty.LacksEvents) != 1 || !strings.Contains(strings.ToLower(faulty.LacksEvents[0]), "comment") {
		s.Errorf("a webhook that is off and sends no comments shows as %+v", faulty)
	}

	missing := vcs.Repo{Host: repo.Host, Path: repo.Path + "-missing"}
	_, rightsErr := inspector.Lacks(s.Ctx, missing)
	if _, err := inspector.Hooks(s.Ctx, missing); !errors.Is(err, vcs.ErrNotFound) || !errors.Is(rightsErr, vcs.ErrNotFound) {
		s.Errorf("a missing repository gives %v and %v", err, rightsErr)
	}

	faults, ok := s.World.(forgetest.Faults)
	if !ok {
		return
	}
	faults.DemoteBot()
	credential, err = inspector.Credential(s.Ctx)
	s.Must(err)
	lacks, err = inspector.Lacks(s.Ctx, repo)
	s.Must(err)
	if hidden := s.hooks(repo).Hidden; len(lacks) == 0 || len(credential.Lacks) == 0 && !isApp || !slices.Contains(hidden, vcs.OnRepo) {
		s.Errorf("a demoted bot lacks %+v and %+v, and hidden are %q", credential.Lacks, lacks, hidden)
	}
}
