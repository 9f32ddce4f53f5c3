package forgetest

import (
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	gh "github.com/google/go-github/v62/github"
)

func gitHubComment(c *comment) *gh.IssueComment {
	return &gh.IssueComment{
		ID: &c.ID, Body: &c.Body, User: &gh.User{Login: &c.Author},
		CreatedAt: &gh.Timestamp{Time: c.CreatedAt}, UpdatedAt: &gh.Timestamp{Time: c.UpdatedAt},
	}
}

func invalid(c call, detail string) {
	c.answer(http.StatusUnprocessableEntity, struct {
		Message string      `json:"message"`
		Errors  []errorJSON `json:"errors"`
	}{"Validation Failed", []errorJSON{{detail}}})
}

func readGitHubComment(c call) (body string, ok bool) {
	var request gh.IssueComment
	switch {
	case !c.read(&request):
	case strings.TrimSpace(request.GetBody()) == "":
		invalid(c, "Body cannot be blank")
	case utf8.RuneCountInString(request.GetBody()) > 65536:
		invalid(c, "Body is too long (maximum is 65536 characters)")
	default:
		return request.GetBody(), true
	}
	return "", false
}

// findGitHubComment answers 404 itself. Comment ids span the repository.
func findGitHubComment(c call) (*pull, *comment) {
	for _, p := range c.repo.pulls {
		if found := p.comment(c.number("id")); found != nil {
			return p, found
		}
	}
	c.notFound()
	return nil, nil
}

func (*gitHub) listComments(c call) {
	c.answer(http.StatusOK, convertAll(pageOf(c, gitHubPageSize, c.pull.comments), gitHubComment))
}

func (g *gitHub) createComment(c call) {
	if body, ok := readGitHubComment(c); ok {
		g.answerNewComment(c, gitHubComment(c.repo.addComment(c.pull, g.account.Login, body)))
	}
}

func (*gitHub) editComment(c call) {
	p, found := findGitHubComment(c)
	if found == nil {
		return
	}
	if body, ok := readGitHubComment(c); ok {
		c.repo.editComment(p, found, body)
		c.answer(http.StatusOK, gitHubComment(found))
	}
}

func (*gitHub) createReaction(c call) {
	var reaction gh.Reaction
	switch _, found := findGitHubComment(c); {
	case found == nil || !c.read(&reaction):
	case !slices.Contains([]string{"+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"}, reaction.GetContent()):
		invalid(c, "content is not a reaction")
	case found.react(reaction.GetContent()):
		c.answer(http.StatusCreated, reaction)
	default:
		c.answer(http.StatusOK, reaction)
	}
}
