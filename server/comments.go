package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/comment"
	"github.com/sluice/sluice/server/internal/decide"
	"github.com/sluice/sluice/vcs"
)

// postGrace is less than a third of the shortest lease.
const postGrace = 3 * time.Second

func hiddenMarker(name string) string { return "<!-- sluice " + name + " -->" }

// createOnce posts a comment that ends in marker. A call that failed may have
// posted it all the same, so after one the conversation is searched first.
func (d *delivery) createOnce(ctx context.Context, tried *bool, marker, body string) (vcs.Comment, error) {
	if *tried {
		self, err := d.forge.Self(ctx)
		if err != nil {
			return vcs.Comment{}, err
		}
		all, err := d.forge.Comments(ctx, d.id)
		if err != nil {
			return vcs.Comment{}, err
		}
		for _, found := range all {
			if strings.EqualFold(found.Author, self) && strings.HasSuffix(strings.TrimSpace(found.Body), marker) {
				return found, nil
			}
		}
	}
	*tried = true
	if err := d.save(ctx); err != nil {
		return vcs.Comment{}, err
	}
	// Cut off, it might take effect only after the next server has searched.
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(postGrace, cancel) })()
	return d.forge.CreateComment(lasting, d.id, body)
}

// showLiveComment makes the live comment show view, and records since when.
func (d *delivery) showLiveComment(ctx context.Context, view comment.View) error {
	live := &d.box.Live
	if live.ID == 0 && !live.Tried && !decide.WorthAComment(d.pull) {
		return nil
	}
	marker := hiddenMarker("plans")
	body := d.render(view, d.forge.Traits().CommentLimit-len(marker)-2) + "\n\n" + marker
	// Plans can differ where the text does not, as in a sensitive value.
	plans := decide.Unshown(d.pull)
	sum := sha256.Sum256([]byte(body))
	digest := hex.EncodeToString(sum[:])
	if digest == live.Digest && len(plans) == 0 {
		return nil
	}

	since := store.Moment{Local: time.Now()}
	posted, err := d.putLiveComment(ctx, marker, body)
	if err != nil {
		return err
	}
	since.Forge = posted.UpdatedAt
	live.Digest, live.EditedAt = digest, time.Now()
	if len(plans) == 0 {
		return d.save(ctx)
	}
	var effects decide.Effects
	var box store.Outbox
	err = d.store.Update(ctx, func(tx store.Tx) {
		tx.PutOutbox(d.id, d.box)
		effects = decide.Shown(tx, decide.Input{Pull: d.id, Now: time.Now(), Style: d.forge.style}, plans, since)
		box = tx.Outbox(d.id)
	})
	if err != nil {
		return err
	}
	d.box = box
	d.follow(effects)
	return nil
}

func (d *delivery) putLiveComment(ctx context.Context, marker, body string) (vcs.Comment, error) {
	live := &d.box.Live
	live.Digest = ""
	if live.ID != 0 {
		if err := d.save(ctx); err != nil {
			return vcs.Comment{}, err
		}
		edited, err := d.forge.EditComment(ctx, d.id, live.ID, body)
		if !errors.Is(err, vcs.ErrNotFound) {
			return edited, err
		}
		// Somebody deleted it.
		live.ID = 0
	}
	posted, err := d.createOnce(ctx, &live.Tried, marker, body)
	if err != nil {
		return posted, err
	}
	if live.ID = posted.ID; posted.Body == body {
		return posted, nil
	}
	edited, err := d.forge.EditComment(ctx, d.id, live.ID, body)
	if err != nil {
		return edited, fmt.Errorf("updating it: %w", err)
	}
	return edited, nil
}

// render gives the masked comment. A mask can be longer than what it hides.
func (d *delivery) render(view comment.View, limit int) string {
	body := d.mask(comment.Render(view, limit))
	for room := limit / 2; len(body) > limit && room > 0; room /= 2 {
		body = d.mask(comment.Render(view, room))
	}
	return body
}

var betweenCodeMarks = regexp.MustCompile("[^`\n]+")

// mask leaves code marks and line ends alone: a greedy redact pattern that
// swallowed one would turn the text after it into markup.
func (d *delivery) mask(markdown string) string {
	return betweenCodeMarks.ReplaceAllStringFunc(markdown, d.masker.Mask)
}
