package server

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/repo/git"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

const (
	// maxBatch is the most events that one decision takes in.
	maxBatch = 200
	// patience is how often a refusal is retried before it is believed: a new
	// pull request can be missing from the API, and its head from git.
	patience = 4
)

// handleEvents decides on the oldest events, and reports whether there were any.
func (w *pullWorker) handleEvents(ctx context.Context) (bool, error) {
	if err := w.dismissChatter(ctx); err != nil {
		return false, err
	}
	var events []store.Event
	var stored *store.Pull
	var tally store.Tally
	err := w.store.View(ctx, func(tx store.Tx) {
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
	in := decide.Input{Pull: w.id, Style: w.forge.style, Limits: w.config.limits(), Events: events}
	if events[0].Kind == store.Commented {
		in.Order, err = w.readOrder(ctx, stored, tally, events[0])
		if ignored, ok := errors.AsType[*vcs.IgnoredError](err); ok {
			return true, w.store.Update(ctx, func(tx store.Tx) {
				tx.Consume(w.id, events[0])
				tx.SettleDelivery(events[0].Delivery, ignored.Error())
			})
		} else if err != nil {
			return true, err
		}
	}
	talk := in.Order != nil && (in.Order.Hint != "" || in.Order.Command.Verb == command.Help || !in.Order.BarredUntil.IsZero())
	if decide.NeedsFacts(events[0]) && !talk {
		if in.Facts, err = w.gather(ctx, stored, events, in.Order); err != nil {
			if w.worthRetrying(err) {
				return true, err
			}
			in.Unreadable = w.describe(err)
			w.log.Error("the forge refused to tell about the pull request", "error", in.Unreadable)
		}
	}
	return true, w.decide(ctx, in)
}

// followDirectives lets an admin's orders pass the events that wait for the forge.
func (w *pullWorker) followDirectives(ctx context.Context) error {
	var events []store.Event
	err := w.store.View(ctx, func(tx store.Tx) { events = tx.Inbox(w.id, math.MaxInt) })
	if events = slices.DeleteFunc(events, func(e store.Event) bool { return e.Kind != store.Directed }); err != nil || len(events) == 0 {
		return err
	}
	return w.decide(ctx, decide.Input{Pull: w.id, Style: w.forge.style, Events: events})
}

func (w *pullWorker) worthRetrying(err error) bool {
	_, preparing := errors.AsType[*preparingError](err)
	return preparing || unavailable(err) || w.inbox.refusals < patience
}

// batch gives the first events that one decision can take in: a comment alone,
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

// readOrder gives a *vcs.IgnoredError for a comment that asks nothing new of Sluice.
func (w *pullWorker) readOrder(ctx context.Context, stored *store.Pull, tally store.Tally, event store.Event) (*decide.Order, error) {
	said := event.Comment
	self, err := w.forge.Self(ctx)
	if err != nil {
		return nil, err
	}
	if err := asChatter(said, self); err != nil {
		return nil, err
	}
	if slices.Contains(stored.Handled, said.ID) {
		return nil, &vcs.IgnoredError{Reason: "this comment has been acted on"}
	}
	order := &decide.Order{
		CommentID: said.ID,
		Made:      store.Moment{Forge: said.CreatedAt, Local: event.At},
		By:        store.Person{User: said.Author},
	}
	order.Command, err = command.Parse(said.Body, self)
	order.BarredUntil = w.config.limits().BarredUntil(*order, stored, tally)
	if hint, ok := errors.AsType[*command.HintError](err); ok {
		order.Hint = hint.Hint
		return order, nil
	} else if err != nil {
		return nil, err
	}
	// The record that it was acted on may have been pruned.
	if limit := w.config.Retention; limit > 0 && !said.CreatedAt.IsZero() && event.At.Sub(said.CreatedAt) > max(limit, time.Minute) {
		order.Command, order.Hint = command.Command{}, "A command has arrived that is too old to carry out, and may have been carried out before. Comment it again if you still want it."
		return order, nil
	}
	if w.reacted != said.ID && order.BarredUntil.IsZero() {
		// A reaction is worth something only at once, so it skips the outbox.
		w.reacted = said.ID
		w.log.Info("command", "verb", order.Command.Verb, "user", said.Author)
		if err := w.forge.React(ctx, w.id, said.ID); err != nil {
			w.log.Warn("no reaction", "error", w.describe(err))
		}
	}
	return order, nil
}

func (w *pullWorker) decide(ctx context.Context, in decide.Input) error {
	var effects decide.Effects
	in.Now = time.Now()
	if err := w.store.Update(ctx, func(tx store.Tx) { effects = decide.Decide(tx, in) }); err != nil {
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
func (w *pullWorker) forgetCommits(ctx context.Context) {
	var pull *store.Pull
	err := w.store.View(ctx, func(tx store.Tx) { pull = tx.Pull(w.id) })
	if err != nil || pull.Source.Commit == "" {
		return
	}
	if appliedUnmerged(pull) {
		err = w.host.finished(ctx, w.id, appliedCommits(pull))
	} else {
		var mirror *git.Repo
		if mirror, err = w.mirrors.open(ctx, w.id.Repo.String()); err == nil {
			err = errors.Join(mirror.Forget(ctx, strconv.Itoa(w.id.Number)), w.host.finished(ctx, w.id, nil))
		}
	}
	if err != nil && ctx.Err() == nil {
		w.log.Warn("cannot settle which of its commits to keep", "error", w.describe(err))
	}
}

func appliedCommits(pull *store.Pull) []string {
	var commits []string
	for _, s := range pull.Stacks {
		if s.AppliedCommit != "" && !slices.Contains(commits, s.AppliedCommit) {
			commits = append(commits, s.AppliedCommit)
		}
	}
	return commits
}
