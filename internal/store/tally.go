package store

import "time"

// Tallies is the part of a transaction that counts each user's commands. A count
// matters for a minute, so a move to another store leaves it behind.
type Tallies interface {
	// Tally returns the zero value for an unknown user of a forge's host.
	Tally(host, user string) Tally
	PutTally(host, user string, tally Tally)
}

// Tally is how many commands a user has given since a time.
type Tally struct {
	Since    time.Time `json:"since"`
	Commands int       `json:"commands"`
}

// Bar is a time before which a user has been told to give no more commands.
type Bar struct {
	User  string    `json:"user"`
	Until time.Time `json:"until"`
}
