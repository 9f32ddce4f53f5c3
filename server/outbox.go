package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

const (
	// These space out the edits that only show progress. A large pull request
	// plans for long, and forges cap the edits in an hour.
	progressInterval = 3 * time.Second
	progressPerStack = 50 * time.Millisecond
	// maxRefusals is about two hours of retries: time to replace a token.
	maxRefusals = 128
)

// delivery is one attempt to empty a pull request's outbox. Each step is stored
// before the next, so a crash repeats at most one, and that harmlessly.
type delivery struct {
	*pullWorker
	pull *store.Pull
	box  store.Outbox
	// statuses are those that the head should have.
	statuses []vcs.Status
	masker   *secret.Masker
}

// deliver gives when to come back, or zero if all is sent.
func (w *pullWorker) deliver(ctx context.Context) (time.Time, error) {
	d := &delivery{pullWorker: w}
	var view comment.View
	var held time.Time
	err := w.store.View(ctx, func(tx store.Tx) {
		if d.box = tx.Outbox(w.id); d.box.Empty() {
			return
		}
		d.pull = tx.Pull(w.id)
		d.statuses = decide.Statuses(tx, d.pull, w.forge.style)
		if held = d.heldUntil(); d.box.Refresh && held.IsZero() {
			view = decide.View(tx, d.pull, w.forge.style)
		}
	})
	if err != nil || d.box.Empty() || !held.IsZero() {
		return held, err
	}
	if d.masker, err = w.maskerFor(d.pull.Policy.Redact); err != nil {
		return time.Time{}, err
	}

	// One step that the forge refuses must not hold up the others.
	refresh := func(ctx context.Context) error { return d.refresh(ctx, view) }
	var refusals error
	for _, step := range []func(context.Context) error{refresh, d.sendReplies, d.merge} {
		err := step(ctx)
		if unavailable(err) {
			return time.Time{}, err
		}
		refusals = errors.Join(refusals, err)
	}
	if refusals != nil && w.outbox.refusals >= maxRefusals {
		w.log.Error("giving up on replies that the forge keeps refusing", "error", w.describe(refusals))
		d.box.Refresh, d.box.Replies = false, nil
		refusals = d.save(ctx)
	}
	// A shown plan may have set off more, which is now in the inbox.
	return time.Now(), refusals
}

// heldUntil delays an edit that would soon be outdated anyway.
func (d *delivery) heldUntil() time.Time {
	next := d.box.Live.EditedAt.Add(progressInterval + time.Duration(len(d.pull.Stacks))*progressPerStack)
	if len(d.box.Replies) > 0 || !decide.Busy(d.pull) || time.Now().After(next) ||
		slices.ContainsFunc(d.changedStatuses(), pending) {
		return time.Time{}
	}
	return next
}

func (d *delivery) save(ctx context.Context) error {
	return d.store.Update(ctx, func(tx store.Tx) { tx.PutOutbox(d.id, d.box) })
}

func pending(status vcs.Status) bool { return status.State == vcs.Pending }

func (d *delivery) changedStatuses() []vcs.Status {
	return slices.DeleteFunc(slices.Clone(d.statuses), func(status vcs.Status) bool {
		return slices.Contains(d.box.Statuses, status)
	})
}

// refresh makes statuses and comment match the record. A status turns pending
// before the comment changes and final after it, so none ever promises more
// than the comment shows.
func (d *delivery) refresh(ctx context.Context, view comment.View) error {
	if !d.box.Refresh {
		return nil
	}
	changed := d.changedStatuses()
	final := slices.DeleteFunc(slices.Clone(changed), pending)
	early := slices.DeleteFunc(changed, func(status vcs.Status) bool { return !pending(status) })

	refused := d.setStatuses(ctx, early)
	if unavailable(refused) {
		return refused
	}
	if err := d.showLiveComment(ctx, view); err != nil {
		return fmt.Errorf("posting the plan comment: %w", err)
	}
	if err := errors.Join(refused, d.setStatuses(ctx, final)); err != nil {
		return err
	}
	d.box.Refresh = false
	return d.save(ctx)
}

func (d *delivery) setStatuses(ctx context.Context, statuses []vcs.Status) error {
	if len(statuses) == 0 {
		return nil
	}
	// Until a call is known to have ended, the forge may have either value.
	d.box.Statuses = slices.DeleteFunc(d.box.Statuses, func(sent vcs.Status) bool {
		return slices.ContainsFunc(statuses, func(status vcs.Status) bool { return status.Name == sent.Name })
	})
	if err := d.save(ctx); err != nil {
		return err
	}
	for _, status := range statuses {
		if err := d.forge.SetStatus(ctx, d.id, status); err != nil {
			return fmt.Errorf("setting the status %s: %w", status.Name, err)
		}
		d.box.Statuses = append(d.box.Statuses, status)
	}
	return nil
}

func (d *delivery) sendReplies(ctx context.Context) error {
	for len(d.box.Replies) > 0 {
		reply := &d.box.Replies[0]
		marker := hiddenMarker("reply " + reply.ID)
		if _, err := d.createOnce(ctx, &reply.Tried, marker, d.mask(reply.Body)+"\n\n"+marker); err != nil {
			return fmt.Errorf("posting a reply: %w", err)
		}
		d.box.Replies = d.box.Replies[1:]
		if err := d.save(ctx); err != nil {
			return err
		}
	}
	return nil
}

// merge comes last, as branch protection may wait for the statuses.
func (d *delivery) merge(ctx context.Context) error {
	if d.box.Merge == "" || d.box.Refresh {
		return nil
	}
	err := d.forge.Merge(ctx, d.id, d.box.Merge)
	moved := errors.Is(err, vcs.ErrHeadMoved)
	if unavailable(err) || err != nil && !moved && d.outbox.refusals < patience {
		return err
	}
	if err != nil {
		d.box.Replies = append(d.box.Replies, decide.MergeRefused(d.box.Merge, moved, d.describe(err)))
	}
	d.box.Merge = ""
	return d.save(ctx)
}
