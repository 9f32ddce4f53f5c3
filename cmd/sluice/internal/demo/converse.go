package demo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testing/forgetest"
)

// Sluice answers no ordinary talk, so silence has to end the wait.
const silence = 3 * time.Second

// Converse posts each line of in as a comment, until ctx ends or a line is
// "quit". It outlasts in, so that the pages stay up where there is no terminal.
func (d *Demo) Converse(ctx context.Context, in io.Reader) error {
	lines := make(chan string)
	// A read of the terminal cannot be stopped; this ends with the process.
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			lines <- strings.TrimSpace(scanner.Text())
		}
	}()
	d.narrate("Now you are %s. Type a comment, such as help, plan -p prod or plan --destroy.\n"+
		"  Three words act instead: push (a new commit), approve (as the reviewer) and quit.", forgetest.Author)
	for {
		_, _ = fmt.Fprint(d.out, "\n> ")
		select {
		case <-ctx.Done():
			return nil
		case line, open := <-lines:
			if !open {
				_, _ = fmt.Fprintln(d.out, "\nThere is no more input. The pages stay up until Ctrl-C.")
				<-ctx.Done()
				return nil
			}
			if line == "quit" {
				return nil
			}
			if err := d.act(ctx, line); err != nil && ctx.Err() == nil {
				return err
			}
		}
	}
}

func (d *Demo) act(ctx context.Context, line string) error {
	ready := planned
	switch line {
	case "":
		return nil
	case "approve":
		d.narrate("%s approves.", forgetest.Reviewer)
		return d.repo.Approve(ctx, d.number, forgetest.Reviewer)
	case "push":
		if err := d.push(ctx); err != nil {
			return err
		}
	default:
		id, err := d.repo.Comment(ctx, d.number, forgetest.Author, line)
		if err != nil {
			return err
		}
		lastBusy := time.Now()
		ready = func(page forgetest.Page) bool {
			if page.Statuses[planStatus].Description == "Planning" || page.Statuses[applyStatus].Description == "Applying" {
				lastBusy = time.Now()
			}
			return answered(id)(page) || time.Since(lastBusy) > silence
		}
	}
	_, err := d.show(ctx, ready)
	return err
}
