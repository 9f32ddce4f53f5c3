package demo

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
	"github.com/sluice/sluice/vcs"
)

const (
	planStatus  = "sluice/plan"
	applyStatus = "sluice/apply"
)

func planned(page forgetest.Page) bool {
	state := page.Statuses[planStatus].State
	return state == vcs.Success || state == vcs.Failure
}

func answered(id int64) func(forgetest.Page) bool {
	return func(page forgetest.Page) bool {
		return slices.ContainsFunc(page.Comments, func(c vcs.Comment) bool { return c.ID > id && c.Author == forgetest.Bot })
	}
}

// show waits, as a visitor who reloads the page, and prints what is new on it.
func (d *Demo) show(ctx context.Context, ready func(forgetest.Page) bool) (forgetest.Page, error) {
	reload := time.NewTicker(50 * time.Millisecond)
	defer reload.Stop()
	for {
		page, err := d.repo.See(ctx, d.number)
		if err != nil {
			return page, err
		}
		if ready(page) {
			return page, d.print(page)
		}
		select {
		case <-reload.C:
		case <-ctx.Done():
			return page, context.Cause(ctx)
		}
	}
}

var (
	markup     = regexp.MustCompile("<!--.*-->|</?(details|summary|code|b)>|(?m:^```.*$)")
	blankLines = regexp.MustCompile(`\n{3,}`)
)

func (d *Demo) print(page forgetest.Page) error {
	var text strings.Builder
	for _, c := range page.Comments {
		earlier, known := d.printed[c.ID]
		if c.Author != forgetest.Bot || earlier == c.Body {
			continue
		}
		d.printed[c.ID] = c.Body
		act := "comments"
		if known {
			act = "edits its comment"
		}
		fmt.Fprintf(&text, "\n┌ %s %s\n", c.Author, act)
		for line := range strings.Lines(strings.TrimSpace(blankLines.ReplaceAllString(markup.ReplaceAllString(c.Body, ""), "\n\n"))) {
			text.WriteString("│ " + line)
		}
		text.WriteString("\n└\n")
	}
	if text.Len() == 0 {
		text.WriteString("Sluice says nothing to that.\n")
	}
	for _, name := range []string{planStatus, applyStatus} {
		fmt.Fprintf(&text, "  %-12s  %-7s  %s\n", name, page.Statuses[name].State, page.Statuses[name].Description)
	}
	_, err := fmt.Fprint(d.out, text.String())
	return err
}
