package server

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/vcs"
)

// asChatter gives a *vcs.IgnoredError for a comment that asks nothing of Sluice, whatever comes before it.
func asChatter(said *vcs.Comment, self string) error {
	if strings.EqualFold(said.Author, self) {
		return &vcs.IgnoredError{Reason: "the comment is Sluice's own"}
	}
	if _, err := command.Parse(said.Body, self); errors.Is(err, command.ErrNotCommand) {
		return &vcs.IgnoredError{Reason: "the comment is not a command"}
	}
	return nil
}

// dismissChatter consumes such comments out of turn. Left in a backlog, each would
// part the events around it, which then cost a reading of the forge and of git each.
func (w *pullWorker) dismissChatter(ctx context.Context) error {
	var events []store.Event
	if err := w.store.View(ctx, func(tx store.Tx) { events = tx.Inbox(w.id, maxBatch) }); err != nil || len(events) < 2 {
		return err
	}
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return e.Kind != store.Commented }); len(events) == 0 {
		return nil
	}
	self, err := w.forge.Self(ctx)
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return err != nil || asChatter(e.Comment, self) == nil }); len(events) == 0 {
		// A forge that is down holds up no event before the first comment.
		return nil
	}
	return w.store.Update(ctx, func(tx store.Tx) {
		for _, event := range events {
			tx.Consume(w.id, event)
			tx.SettleDelivery(event.Delivery, asChatter(event.Comment, self).Error())
		}
	})
}
