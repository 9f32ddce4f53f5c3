package forgetest

import (
	"cmp"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
)

const maxNoteBytes = 1 << 20

type gitLabNote struct {
	ID        int64      `json:"id"`
	Body      string     `json:"body"`
	Author    gitLabUser `json:"author"`
	System    bool       `json:"system"`
	CreatedAt time.Time  `json:"created_at"`
	UpdatedAt time.Time  `json:"updated_at"`
}

func gitLabNoteOf(c *comment) gitLabNote {
	return gitLabNote{ID: c.ID, Body: c.Body, Author: gitLabUserOf(c.Author), CreatedAt: c.CreatedAt, UpdatedAt: c.UpdatedAt}
}

func (*gitLab) listNotes(c call) {
	notes := convertAll(c.pull.comments, gitLabNoteOf)
	for _, v := range c.pull.reviews {
		system := func(id int64, text string, at time.Time) {
			notes = append(notes, gitLabNote{ID: id, Body: text, Author: gitLabUserOf(v.user), System: true, CreatedAt: at, UpdatedAt: at})
		}
		if !v.approved {
			system(v.id, "requested changes", v.at)
			continue
		}
		system(v.id, "approved this merge request", v.at)
		if v.dismissed() {
			system(v.dismissalID, "unapproved this merge request", v.dismissedAt)
		}
	}
	slices.SortFunc(notes, func(a, b gitLabNote) int { return cmp.Compare(a.ID, b.ID) })
	if c.URL.Query().Get("sort") != "asc" {
		slices.Reverse(notes)
	}
	c.answer(http.StatusOK, pageOf(c, gitLabPageSize, notes))
}

func onNote(handle func(call, *comment)) func(call) {
	return func(c call) {
		if note := c.pull.comment(c.number("id")); note != nil {
			handle(c, note)
		} else {
			c.notFound()
		}
	}
}

func (*gitLab) getNote(c call, note *comment) { c.answer(http.StatusOK, gitLabNoteOf(note)) }

func (g *gitLab) createNote(c call) {
	switch text, ok := readNote(c); {
	case !ok:
	case text == "":
		c.answer(http.StatusAccepted, struct{}{})
	default:
		g.answerNewComment(c, gitLabNoteOf(c.repo.addComment(c.pull, Bot, text)))
	}
}

func (*gitLab) editNote(c call, note *comment) {
	if note.Author != Bot {
		c.refuse(http.StatusForbidden, "403 Forbidden")
		return
	}
	switch text, ok := readNote(c); {
	case !ok:
	case text == "":
		c.repo.removeComment(c.pull, note)
		c.answer(http.StatusAccepted, struct{}{})
	default:
		c.repo.editComment(c.pull, note, text)
		c.answer(http.StatusOK, gitLabNoteOf(note))
	}
}

// readNote runs a note's quick actions with the bot's rights, and gives the text that is left.
func readNote(c call) (text string, ok bool) {
	var request struct {
		Body string `json:"body"`
	}
	if !c.read(&request) {
		return "", false
	}
	if strings.TrimSpace(request.Body) == "" || len(request.Body) > maxNoteBytes {
		c.refuse(http.StatusBadRequest, "400 Bad request - Note is blank or too long")
		return "", false
	}
	text, actions := cutQuickActions(request.Body)
	for _, action := range actions {
		switch action {
		case "close":
			c.repo.close(c.pull, Bot)
		case "approve":
			c.repo.addReview(c.pull, Bot, "", true)
		case "merge":
			if err := c.repo.land(c.Context(), c.pull, Bot, MergeCommit); !errors.Is(err, errNotMergeable) && c.failed(err) {
				return "", false
			}
		}
	}
	return text, true
}

var quickAction = regexp.MustCompile(`(?i)^/(close|approve|merge|reopen|label|assign|title|draft|ready|rebase|target_branch)(\s|$)`)

// cutQuickActions scans as older servers do, which skip only backtick fences.
// Like GitLab it also drops carriage returns and trailing space.
func cutQuickActions(body string) (text string, actions []string) {
	var kept strings.Builder
	fenced := false
	for line := range strings.Lines(strings.ReplaceAll(body, "\r", "")) {
		if strings.HasPrefix(line, "```") {
			fenced = !fenced
		}
		if match := quickAction.FindStringSubmatch(line); match != nil && !fenced {
			actions = append(actions, strings.ToLower(match[1]))
		} else {
			kept.WriteString(line)
		}
	}
	return strings.TrimRight(kept.String(), " \t\n"), actions
}

func (*gitLab) awardEmoji(c call, note *comment) {
	var award struct {
		Name string `json:"name"`
	}
	switch {
	case !c.read(&award):
	case note.react(award.Name):
		c.answer(http.StatusCreated, award)
	default:
		c.refuse(http.StatusNotFound, "404 Award Emoji Name has already been taken Not Found")
	}
}
