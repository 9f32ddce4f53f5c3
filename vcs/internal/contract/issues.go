package contract

import (
	"errors"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

func (s *Scene) issuesBy(author string) []vcs.Issue {
	s.Helper()
	issues, err := s.Forge.IssuesBy(s.Ctx, s.Repo.ID(), author)
	s.Must(err)
	return issues
}

func testIssues(s *Scene) {
	repo, self := s.Repo.ID(), s.World.Account().Login
	s.OpenChange()
	issue, err := s.Forge.CreateIssue(s.Ctx, repo, "Drift", "<!-- marker -->\nfirst")
	s.Must(err)
	Equal(s, "new issue", issue, vcs.Issue{Number: issue.Number, Author: self, Title: "Drift", Body: "<!-- marker -->\nfirst", Open: true})
	Equal(s, "issues by the author of a pull request", s.issuesBy(forgetest.Author), nil)

	for _, open := range []bool{true, false, false, true} {
		issue.Body, issue.Open = issue.Body+" more", open
		s.Must(s.Forge.EditIssue(s.Ctx, repo, issue.Number, issue.Body, open))
		Equal(s, "issues", s.issuesBy(self), []vcs.Issue{issue})
	}
	if err := s.Forge.EditIssue(s.Ctx, repo, issue.Number+1000, "text", true); !errors.Is(err, vcs.ErrNotFound) {
		s.Errorf("editing a missing issue gave %v", err)
	}
}

func testLostIssue(s *Scene, faults forgetest.Faults) {
	Equal(s, "issues", s.issuesBy(s.World.Account().Login), nil)
	faults.DropNextCommentReply()
	_, err := s.Forge.CreateIssue(s.Ctx, s.Repo.ID(), "Drift", "once")
	Unavailable(s, err)
	Equal(s, "number of issues", len(s.issuesBy(s.World.Account().Login)), 1)
}
