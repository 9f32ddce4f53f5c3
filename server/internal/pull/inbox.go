package pull

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/server/internal/repos"
	"github.com/sluice/sluice/server/internal/work"
	"github.com/sluice/sluice/vcs"
)

// maxBatch is the most events that one decision takes in.
const maxBatch = 200

// handleEvents decides on the oldest events, and reports whether there were any.
func (w *worker) handleEvents(ctx context.Context) (bool, error) {
	if err := w.dropIgnoredComments(ctx); err != nil {
		return false, err
	}
	var events []store.Event
	var stored *store.Pull
	var tally store.Tally
	err := w.Store.View(ctx, func(tx store.Tx) {
		if events = batch(tx.Inbox(w.id, maxBatch)); len(events) == 0 {
			return
		}
		if stored = tx.Pull(w.id); events[0].Kind == store.Commented {
			tally = tx.Tally(w.id.Repo.Host, events[0].Comment.Author)
		}
	})
	if err != nil || len(events) == 0 {
		return false, err
	}
	in := decide.Input{Pull: w.id, Presenter: w.style, Limits: w.Limits, Events: events}
	if events[0].Kind == store.Commented {
		in.Command, err = w.readOrder(ctx, stored, tally, events[0])
		if ignored, ok := errors.AsType[*vcs.IgnoredError](err); ok {
			return true, w.Store.Update(ctx, func(tx store.Tx) {
				tx.Consume(w.id, events[0])
				tx.SettleDelivery(events[0].Delivery, ignored.Error())
			})
		} else if err != nil {
			return true, err
		}
	}
	talk := in.Command != nil && (in.Command.Hint != "" || in.Command.Verb == command.Help || !in.Command.BarredUntil.IsZero())
	if decide.NeedsFacts(events[0]) && !talk {
		if in.Facts, err = w.gather(ctx, stored, events, in.Command); err != nil {
			if w.worthRetrying(err) {
				return true, err
			}
			in.Unreadable = w.Describe(err)
			w.log.Error("the forge refused to tell about the pull request", "error", in.Unreadable)
		}
	}
	return true, w.decide(ctx, in)
}

// decideAdminActions lets an admin's actions pass the events that wait for the forge.
func (w *worker) decideAdminActions(ctx context.Context) error {
	var events []store.Event
	err := w.Store.View(ctx, func(tx store.Tx) { events = tx.Inbox(w.id, math.MaxInt) })
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return e.Kind != store.AdminActed }); err != nil || len(events) == 0 {
		return err
	}
	return w.decide(ctx, decide.Input{Pull: w.id, Presenter: w.style, Events: events})
}

func (w *worker) worthRetrying(err error) bool {
	_, preparing := errors.AsType[*repos.PreparingError](err)
	return preparing || work.Unavailable(err) || w.inbox.Refusals < work.RefusalRetries
}

// whyIgnored returns a *vcs.IgnoredError for a comment that asks nothing of Sluice, whatever comes before it.
func whyIgnored(said *vcs.Comment, self string) error {
	if strings.EqualFold(said.Author, self) {
		return &vcs.IgnoredError{Reason: "the comment is Sluice's own"}
	}
	if _, err := command.Parse(said.Body, self); errors.Is(err, command.ErrNotCommand) {
		return &vcs.IgnoredError{Reason: "the comment is not a command"}
	}
	return nil
}

// dropIgnoredComments consumes such comments out of order. Left in a backlog, each would
// part the events around it, which then cost a reading of the forge and of git each.
func (w *worker) dropIgnoredComments(ctx context.Context) error {
	var events []store.Event
	if err := w.Store.View(ctx, func(tx store.Tx) { events = tx.Inbox(w.id, maxBatch) }); err != nil || len(events) < 2 {
		return err
	}
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return e.Kind != store.Commented }); len(events) == 0 {
		return nil
	}
	self, err := w.forge.Self(ctx)
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return err != nil || whyIgnored(e.Comment, self) == nil }); len(events) == 0 {
		// A forge that is down holds up no event before the first comment.
		return nil
	}
	return w.Store.Update(ctx, func(tx store.Tx) {
		for _, event := range events {
			tx.Consume(w.id, event)
			tx.SettleDelivery(event.Delivery, whyIgnored(event.Comment, self).Error())
		}
	})
}

// batch returns the first events that one decision can take in: a comment alone,
// or else a row of events that all need facts, or all need none.
func batch(events []store.Event) []store.Event {
	for i := 1; i < len(events); i++ {
		if events[0].Kind == store.Commented || events[i].Kind == store.Commented ||
			decide.NeedsFacts(events[i]) != decide.NeedsFacts(events[0]) {
			return events[:i]
		}
	}
	return events
}

// readOrder returns a *vcs.IgnoredError for a comment that asks nothing new of Sluice.
func (w *worker) readOrder(ctx context.Context, stored *store.Pull, tally store.Tally, event store.Event) (*decide.Command, error) {
	said := event.Comment
	self, err := w.forge.Self(ctx)
	if err != nil {
		return nil, err
	}
	if err := whyIgnored(said, self); err != nil {
		return nil, err
	}
	if slices.Contains(stored.Handled, said.ID) {
		return nil, &vcs.IgnoredError{Reason: "this comment has been acted on"}
	}
	order := &decide.Command{
		CommentID: said.ID,
		Made:      store.Moment{Forge: said.CreatedAt, Local: event.At},
		By:        store.Person{User: said.Author},
	}
	order.Command, err = command.Parse(said.Body, self)
	order.BarredUntil = w.Limits.BarredUntil(*order, stored, tally)
	if hint, ok := errors.AsType[*command.HintError](err); ok {
		order.Hint = hint.Hint
		return order, nil
	} else if err != nil {
		return nil, err
	}
	// The record that it was acted on may have been pruned.
	if limit := w.Retention; limit > 0 && !said.CreatedAt.IsZero() && event.At.Sub(said.CreatedAt) > max(limit, time.Minute) {
		order.Command, order.Hint = command.Command{}, "A command has arrived that is too old to carry out, and may have been carried out before. Comment it again if you still want it."
		return order, nil
	}
	if w.reacted != said.ID && order.BarredUntil.IsZero() {
		// A reaction is worth something only at once, so it skips the outbox.
		w.reacted = said.ID
		w.log.Info("command", "verb", order.Verb, "user", said.Author)
		if err := w.forge.React(ctx, w.id, said.ID); err != nil {
			w.log.Warn("no reaction", "error", w.Describe(err))
		}
	}
	return order, nil
}

func (w *worker) decide(ctx context.Context, in decide.Input) error {
	var effects decide.Effects
	in.Now = time.Now()
	if err := w.Store.Update(ctx, func(tx store.Tx) { effects = decide.Decide(tx, in) }); err != nil {
		return err
	}
	w.follow(effects)
	if effects.Finished {
		w.forgetCommits(ctx)
	}
	return nil
}

// forgetCommits lets git collect what a pull request needed, unless a reopening
// would need it to destroy what only that pull request ever applied.
func (w *worker) forgetCommits(ctx context.Context) {
	var pull *store.Pull
	err := w.Store.View(ctx, func(tx store.Tx) { pull = tx.Pull(w.id) })
	if err != nil || pull.Source.Commit == "" {
		return
	}
	if repos.AppliedUnmerged(pull) {
		err = w.Finished(ctx, w.id, repos.AppliedCommits(pull))
	} else {
		var mirror *git.Repo
		if mirror, err = w.Repos.Mirrors.Open(ctx, w.id.Repo.String()); err == nil {
			err = errors.Join(mirror.Forget(ctx, strconv.Itoa(w.id.Number)), w.Finished(ctx, w.id, nil))
		}
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn("cannot settle which of its commits to keep", "error", w.Describe(err))
	}
}
