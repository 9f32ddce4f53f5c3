package store

import "time"

// NoticeQueue is the part of a transaction that holds the notifications not yet sent.
type NoticeQueue interface {
	// AddNotice ignores the notice's Seq.
	AddNotice(notice Notice)
	// Notices returns all, oldest first.
	Notices() []Notice
	DeleteNotice(seq uint64)
}

// Notice is one request to one receiver.
type Notice struct {
	Seq uint64 `json:"-"`
	// Receiver is a hash, since the URL is a secret.
	Receiver string    `json:"receiver"`
	At       time.Time `json:"at"`
	Body     string    `json:"body"`
}
