package server

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluice/sluice/vcs"
)

const (
	// A steady stream of events must not keep the comment from being updated.
	maxSilence = 2 * time.Second
	// hookPatience is the wait for prepare hooks, should no word of their end come.
	hookPatience = 5 * time.Minute
)

// pullWorker alone reads a pull request's inbox and sends its outbox, in turns. So
// a plan is on record as shown before any answer to it is decided.
type pullWorker struct {
	*Server
	id    vcs.PullID
	forge *forge
	log   *slog.Logger

	inbox, outbox backoff
	// reacted is the last comment that got its reaction.
	reacted int64
}

func (s *Server) workOnPull(ctx context.Context, id vcs.PullID, kicks <-chan struct{}) {
	w := &pullWorker{Server: s, id: id, forge: s.forges[id.Repo.Host], log: s.log.With("pull", id.String())}
	if w.forge == nil {
		w.log.Warn("left waiting, as its forge is no longer set up")
		return
	}
	for ctx.Err() == nil {
		next := earliest(w.readInbox(ctx), w.sendOutbox(ctx))
		if next.IsZero() {
			return
		}
		pause(ctx, next, kicks)
	}
}

// readInbox gives when to come back, or zero if the inbox is empty.
func (w *pullWorker) readInbox(ctx context.Context) time.Time {
	if w.inbox.failures > 0 {
		if err := w.followDirectives(ctx); err != nil && ctx.Err() == nil {
			w.log.Warn("an admin's order waits", "error", w.describe(err))
		}
	}
	for begun := time.Now(); w.inbox.due(); {
		if time.Since(begun) > maxSilence {
			return time.Now()
		}
		found, err := w.handleEvents(ctx)
		if waiting, ok := errors.AsType[*preparingError](err); ok {
			context.AfterFunc(waiting.ended, func() { w.pulls.kick(w.id) })
			if err = w.followDirectives(ctx); err == nil {
				// Staying on keeps the pull request with a server that is known to be alive.
				return time.Now().Add(hookPatience)
			}
		}
		if err != nil {
			w.retry(ctx, &w.inbox, "events wait", err)
			break
		}
		if w.inbox = (backoff{}); !found {
			break
		}
	}
	return w.inbox.next
}

// sendOutbox gives when to come back, or zero if all is sent.
func (w *pullWorker) sendOutbox(ctx context.Context) time.Time {
	if !w.outbox.due() {
		return w.outbox.next
	}
	next, err := w.deliver(ctx)
	if err != nil {
		w.retry(ctx, &w.outbox, "replies wait", err)
		return w.outbox.next
	}
	w.outbox = backoff{}
	return next
}

func (w *pullWorker) retry(ctx context.Context, b *backoff, what string, err error) {
	b.fail(err)
	if ctx.Err() == nil {
		w.log.Warn(what, "error", w.describe(err), "retry_in", time.Until(b.next).Round(time.Millisecond))
	}
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
