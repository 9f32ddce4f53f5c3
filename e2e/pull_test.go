package e2e

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

// pull is a pull request as its people see it.
type pull struct {
	*team
	number int
	branch string
	// read counts the replies that the test has had.
	read int
}

func (t *team) open(change files) *pull { return t.openWith(forgetest.PullOptions{}, change) }

func (t *team) openWith(options forgetest.PullOptions, change files) *pull {
	t.Helper()
	options.Branch = fmt.Sprint("change-", serial.Add(1))
	if options.ForkFiles == nil {
		t.pushTo(options.Branch, change)
	}
	number, err := t.repo.Open(t.Context(), options)
	must(t.T, err)
	return &pull{team: t, number: number, branch: options.Branch}
}

// openApproved opens a pull request and approves it once it is planned.
func (t *team) openApproved(change files) *pull {
	t.Helper()
	p := t.open(change)
	p.awaitPlan()
	p.approve(reviewer)
	return p
}

// ref is how comments name the pull request.
func (p *pull) ref() string {
	if p.world.Account().Kind == "gitlab" {
		return fmt.Sprint("!", p.number)
	}
	return fmt.Sprint("#", p.number)
}

func (p *pull) push(change files) { p.pushTo(p.branch, change) }

func (p *pull) approve(user string) { must(p.T, p.repo.Approve(p.Context(), p.number, user)) }

func (p *pull) close() { must(p.T, p.repo.ClosePull(p.Context(), p.number)) }

func (p *pull) merge(style forgetest.MergeStyle) {
	must(p.T, p.repo.Merge(p.Context(), p.number, style))
}

func (p *pull) comment(user, body string) {
	_, err := p.repo.Comment(p.Context(), p.number, user, body)
	must(p.T, err)
}

// say comments and waits for the next reply, which must hold all of want.
func (p *pull) say(user, body string, want ...string) {
	p.Helper()
	p.comment(user, body)
	p.awaitReply(want...)
}

// seen is a page with Sluice's comments told apart.
type seen struct {
	forgetest.Page
	live    vcs.Comment
	replies []string
}

func (s seen) String() string {
	return fmt.Sprintf("statuses: %+v\nlive comment:\n%s\nreplies: %q", s.Statuses, s.live.Body, s.replies)
}

func (p *pull) see() seen {
	p.Helper()
	page, err := p.repo.See(p.Context(), p.number)
	must(p.T, err)
	s := seen{Page: page}
	for _, c := range page.Comments {
		switch {
		case strings.TrimSuffix(c.Author, "[bot]") != forgetest.Bot:
		case !strings.HasSuffix(c.Body, "<!-- sluice plans -->"):
			s.replies = append(s.replies, c.Body)
		case s.live.ID != 0:
			p.Fatalf("there are two live comments:\n%s\n\n%s", s.live.Body, c.Body)
		default:
			s.live = c
		}
	}
	return s
}

func (p *pull) await(what string, met func(seen) bool) (s seen) {
	p.Helper()
	until(p.T, func() string {
		if s = p.see(); met(s) {
			return ""
		}
		return what + "; the page has " + s.String()
	})
	return s
}

func (p *pull) awaitReply(want ...string) {
	p.Helper()
	s := p.await(fmt.Sprintf("a reply with %q", want), func(s seen) bool { return len(s.replies) > p.read })
	p.read++
	wantText(p.T, s.replies[p.read-1], want...)
}

func (p *pull) awaitStatuses(plan, apply vcs.StatusState) seen {
	p.Helper()
	return p.await(fmt.Sprintf("sluice/plan %s and sluice/apply %s", plan, apply), func(s seen) bool {
		return s.Statuses["sluice/plan"].State == plan && s.Statuses["sluice/apply"].State == apply
	})
}

// awaitPlan waits for the head's plans. The comment must be final by then.
func (p *pull) awaitPlan(want ...string) string {
	p.Helper()
	p.await("sluice/plan to succeed", func(s seen) bool { return s.Statuses["sluice/plan"].State == vcs.Success })
	live := p.see().live.Body
	wantText(p.T, live, want...)
	return live
}

func (p *pull) awaitComment(want ...string) string {
	p.Helper()
	return p.await(fmt.Sprintf("the live comment to hold %q", want), func(s seen) bool {
		for _, part := range want {
			if !strings.Contains(s.live.Body, part) {
				return false
			}
		}
		return true
	}).live.Body
}

func (p *pull) wantApplyStatus(want vcs.StatusState) {
	p.Helper()
	if s := p.see(); s.Statuses["sluice/apply"].State != want {
		p.Fatalf("want sluice/apply %s; the page has %s", want, s)
	}
}

// row is how the table shows a stack's state.
func row(name, state string) string { return "`" + name + "` | " + state }

var runLink = regexp.MustCompile(`http://[^ )]+/runs/[\w-]+`)

// log follows the live comment's first link to a run.
func (p *pull) log() string {
	p.Helper()
	return p.sluice.page(runLink.FindString(p.see().live.Body) + "/log")
}
