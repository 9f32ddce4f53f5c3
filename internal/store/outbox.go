package store

import (
	"time"

	"github.com/sluice/sluice/vcs"
)

// Outbox is what Sluice still has to tell a pull request, and what it has told.
type Outbox struct {
	// Refresh asks for the live comment and the statuses to match the record.
	Refresh bool    `json:"refresh,omitempty"`
	Replies []Reply `json:"replies,omitempty"`
	// Merge is the head to merge, once all else is out.
	Merge string `json:"merge,omitempty"`

	Live     LiveComment  `json:"live,omitzero"`
	Statuses []vcs.Status `json:"statuses,omitempty"`
}

// Empty reports whether nothing waits to be sent.
func (o Outbox) Empty() bool { return !o.Refresh && len(o.Replies) == 0 && o.Merge == "" }

// Reply is a comment to post once.
type Reply struct {
	// ID is hidden in the comment, by which it can be found again.
	ID   string `json:"id"`
	Body string `json:"body"`
	// Tried is stored before the first attempt, which may take effect unseen.
	Tried bool `json:"tried,omitempty"`
}

// LiveComment is the one comment that is edited in place.
type LiveComment struct {
	ID int64 `json:"id,omitempty"`
	// Tried is stored before the comment is created, as for a Reply.
	Tried bool `json:"tried,omitempty"`
	// Digest is a hash of the body that the forge is known to have.
	Digest   string    `json:"digest,omitempty"`
	EditedAt time.Time `json:"edited_at,omitzero"`
}
