// Package decide turns a pull request's events into its next state, locks,
// runs and replies. It does no I/O of its own and reads no clock: stored state
// comes from the transaction, and the forge and git come in as Facts.
//
// Events only say that something happened. Each decision takes the facts as
// they are now and moves every stack towards where it should be, which is why
// repeated, lost and reordered events do no harm.
package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/repo/impact"
	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/command"
	"github.com/sluice/sluice/vcs"
)

// Input is what one decision is made on.
type Input struct {
	Pull   vcs.PullID
	Now    time.Time
	Style  Style
	Limits Limits
	// Events are consumed. At most one is a comment, which Order then explains.
	Events []store.Event
	Order  *Order
	// Facts were read after the events arrived. Without them no run starts.
	Facts *Facts
	// Unreadable is why the forge refused to give the facts.
	Unreadable string
}

// Effects say what to look at once a decision is stored.
type Effects struct {
	// Pulls are other pull requests with new events.
	Pulls []vcs.PullID
	// Runs are new or changed.
	Runs []string
	// Finished is set when the pull request has just come to its end.
	Finished bool
}

type decision struct {
	Input
	words
	tx      store.Tx
	pull    *store.Pull
	outbox  store.Outbox
	effects Effects

	// ready holds the applies that have their turn.
	ready map[string]bool
	// declined holds the stacks whose wish this decision has ended, and must not renew.
	declined map[*store.Stack]bool
	// known indexes the report, once a run needs it.
	known map[string]*impact.Stack
	// readings and unread hold what this decision has read of the states.
	readings map[stack.StateID][]store.Reading
	unread   []store.RepoOwner
	// planned names the stacks whose plans this decision has queued, and unasked those that no comment wanted.
	planned, unasked []string
	// answer is what came of the Order.
	answer string
	// wantsFacts is set by work that has to wait for fresh facts.
	wantsFacts bool
}

// Decide consumes events and writes all that follows from them.
func Decide(tx store.Tx, in Input) Effects {
	d := begin(tx, in)
	for _, event := range in.Events {
		tx.Consume(in.Pull, event)
		d.note(event)
	}
	if in.Facts != nil {
		d.refuseOversized()
		d.observe()
	}
	if in.Unreadable != "" && d.pull.State == "" && d.pull.Refused.IsZero() {
		d.pull.Refused = d.Now
	}
	if in.Order != nil {
		d.obey(*in.Order)
	}
	d.outbox.Refresh = d.pull.State != ""
	effects := d.end()
	d.settleDeliveries()
	return effects
}

// Shown records that the live comment has shown these plans, by stack name,
// since a moment. Only from then on can they be approved or applied.
func Shown(tx store.Tx, in Input, fingerprints map[string]string, since store.Moment) Effects {
	// An approval from before this many different plans covers none.
	const remembered = 20
	d := begin(tx, in)
	for _, s := range d.pull.Stacks {
		fingerprint, shown := fingerprints[s.Name]
		if shown && fingerprint != lastShown(s) {
			s.Shown = append(s.Shown, store.Showing{Fingerprint: fingerprint, From: since, Moved: s.Moved})
			s.Shown = s.Shown[max(0, len(s.Shown)-remembered):]
		}
	}
	return d.end()
}

func begin(tx store.Tx, in Input) *decision {
	pull := tx.Pull(in.Pull)
	return &decision{
		Input: in, words: newWords(tx, pull, in.Style),
		tx: tx, pull: pull, outbox: tx.Outbox(in.Pull), ready: map[string]bool{}, declined: map[*store.Stack]bool{},
	}
}

func (d *decision) note(event store.Event) {
	switch event.Kind {
	case store.RunEnded:
		d.runEnded(event.Run)
	case store.ApplyReady:
		d.ready[event.Run] = true
	case store.Directed:
		d.follow(*event.Directive)
	case store.Recheck:
		d.pull.RecheckQueued = false
	default:
	}
}

func (d *decision) end() Effects {
	d.reconcile()
	d.answerRequests()
	d.automerge()
	if len(d.unasked) > 0 {
		d.audit(store.AuditEntry{Via: store.ViaAutomatic, Action: string(command.Plan), Stacks: d.unasked, Outcome: "queued"})
	}

	// Asking again at once would only be refused again; the sweep comes back.
	if d.wantsFacts && !d.pull.RecheckQueued && d.Unreadable == "" {
		d.pull.RecheckQueued = true
		d.tx.Enqueue(d.Pull, store.Event{Kind: store.Recheck, At: d.Now})
	}
	finished := d.finished()
	d.effects.Finished = finished && !d.pull.Finished
	if d.pull.Finished = finished; d.effects.Finished {
		d.pull.FinishedAt = d.Now
	}
	d.tx.PutPull(d.pull)
	d.tx.PutOutbox(d.Pull, d.outbox)
	return d.effects
}

func (d *decision) finished() bool {
	p := d.pull
	if p.State == "" {
		// The sweep keeps asking for a day, in which a token can be mended.
		return d.Now.Sub(p.Refused) > 24*time.Hour
	}
	if p.State == vcs.Open || slices.ContainsFunc(p.Stacks, inApply) {
		return false
	}
	return p.State != vcs.Merged || p.Source.Merged &&
		!slices.ContainsFunc(p.Stacks, func(s *store.Stack) bool { return !s.Done })
}

// newID gives an ID that no other run or reply has, and that sorts by time.
func (d *decision) newID() string {
	d.pull.Serial++
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d", d.Pull, d.pull.Serial, d.Now.UnixNano()))
	return d.Now.UTC().Format("20060102-150405-") + hex.EncodeToString(sum[:5]) + "-" + hex.EncodeToString(sum[5:8])
}

func (d *decision) wake(other vcs.PullID) {
	if other != d.Pull && !slices.Contains(d.effects.Pulls, other) {
		d.effects.Pulls = append(d.effects.Pulls, other)
		d.tx.Enqueue(other, store.Event{Kind: store.LockChanged, At: d.Now})
	}
}
