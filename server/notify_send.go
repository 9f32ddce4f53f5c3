package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/server/internal/notify"
)

func (s *Server) sendNotices() {
	for _, r := range s.receivers {
		s.senders.kick(r.key)
	}
}

// resumeNotices drops what waits for a receiver that has left the config.
func (s *Server) resumeNotices(ctx context.Context) error {
	defer s.sendNotices()
	return s.store.Update(ctx, func(tx store.Tx) {
		for _, notice := range tx.Notices() {
			if s.receiverAt(notice.Receiver) < 0 {
				tx.DeleteNotice(notice.Seq)
			}
		}
	})
}

func (s *Server) receiverAt(key string) int {
	return slices.IndexFunc(s.receivers, func(r receiver) bool { return r.key == key })
}

const noticeLife = 24 * time.Hour

// serveReceiver sends one receiver's notices in order, so a dead one delays only its own.
func (s *Server) serveReceiver(ctx context.Context, key string, _ <-chan struct{}) {
	at := s.receiverAt(key)
	if at < 0 { // It is in another replica's config.
		return
	}
	log := s.log.With("notify_entry", at+1)
	var retry backoff
	for ctx.Err() == nil {
		var queued []store.Notice
		err := s.store.View(ctx, func(tx store.Tx) { queued = tx.Notices() })
		if err == nil {
			first := slices.IndexFunc(queued, func(n store.Notice) bool { return n.Receiver == key })
			if first < 0 {
				return
			}
			notice, failure := queued[first], errors.New("it could not be delivered within a day")
			if time.Since(notice.At) < noticeLife {
				failure = notify.Post(ctx, s.receivers[at].URL, notice.Body)
			}
			if err = failure; !unavailable(failure) {
				if failure != nil {
					log.Error("a notification is given up", "error", s.describe(failure))
				}
				err = s.store.Update(context.WithoutCancel(ctx), func(tx store.Tx) { tx.DeleteNotice(notice.Seq) })
			}
		}
		if err == nil {
			retry = backoff{}
		} else if ctx.Err() == nil {
			retry.fail(err)
			log.Warn("a notification waits", "error", s.describe(err))
			pause(ctx, retry.next, nil)
		}
	}
}
