package store

import "time"

// PreparedNotes is the part of a transaction that knows what prepare hooks have made.
type PreparedNotes interface {
	// Prepared returns the zero value for an unknown key.
	Prepared(key string) Prepared
	PutPrepared(key string, note Prepared)
	// PrunePrepared removes up to limit that were last Used before a time, and returns their number.
	PrunePrepared(before time.Time, limit int) int
}

// Prepared is what is known of one commit's prepare hooks.
type Prepared struct {
	Run string `json:"run"`
	// Commit is the derived one, once the run has succeeded.
	Commit   string    `json:"commit,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	Used     time.Time `json:"used"`
}
