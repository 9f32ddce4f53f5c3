package store

import "time"

// Sessions is the part of a transaction that knows who is signed in. A backup and a
// move to another store leave them behind, so that neither brings an ended one back.
type Sessions interface {
	Session(id string) (Session, bool)
	PutSession(id string, session Session)
	DeleteSession(id string)
	// PruneSessions removes those that expire before a time.
	PruneSessions(before time.Time)
}

// Session is a sign-in that no sign-out has ended. Its cookie says whose it is.
type Session struct {
	Expires time.Time `json:"expires"`
}
