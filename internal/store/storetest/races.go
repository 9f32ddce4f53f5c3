package storetest

import (
	"slices"
	"strconv"
	"sync"

	"github.com/sluice/sluice/internal/stack"
	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/vcs"
)

const writers, rounds = 6, 15

// race has all writers do their rounds at once, and closes the channel when they are through.
func (s *subject) race(write func(tx store.Tx, writer, round int)) <-chan struct{} {
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for round := range rounds {
				if err := s.store.Update(s.Context(), func(tx store.Tx) { write(tx, writer, round) }); err != nil {
					s.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}

func noLostUpdate(s *subject) {
	<-s.race(func(tx store.Tx, _, _ int) {
		lock := tx.Lock("a")
		lock.Apply += "x"
		tx.PutLock(lock)
	})
	expect(s, writers*rounds, func(tx store.Tx) int { return len(tx.Lock("a").Apply) })
}

// Each writes a record that no other does, so only their reads conflict.
func noWriteSkew(s *subject) {
	<-s.race(func(tx store.Tx, writer, round int) {
		if pull := (vcs.PullID{Repo: repo, Number: round}); len(tx.LocksOf(pull)) == 0 {
			request(tx, stack.StateID(pull.String()+"/"+strconv.Itoa(writer)), pull)
		}
	})
	expect(s, rounds, func(tx store.Tx) int { return len(tx.HeldLocks()) })
}

func inboxUnderRace(s *subject) {
	done := s.race(func(tx store.Tx, writer, round int) {
		tx.Enqueue(one, store.Event{Head: strconv.Itoa(writer), Run: strconv.Itoa(round)})
		// A read keeps the transaction open for a while after its event has a Seq.
		tx.Inbox(twelve, 1)
	})
	defer func() { <-done }()
	var last uint64
	seen := map[string]int{}
	for ended := false; !ended; {
		select {
		case <-done:
			ended = true
		default:
		}
		var events []store.Event
		s.must(s.store.View(s.Context(), func(tx store.Tx) { events = tx.Inbox(one, writers*rounds) }))
		for _, event := range events {
			if event.Seq <= last || event.Run != strconv.Itoa(seen[event.Head]) {
				s.Fatalf("%+v came after Seq %d, and %d events of its writer", event, last, seen[event.Head])
			}
			last = event.Seq
			seen[event.Head]++
		}
		s.must(s.store.Update(s.Context(), func(tx store.Tx) {
			for _, event := range slices.Backward(events) {
				tx.Consume(one, event)
			}
		}))
	}
	for writer := range writers {
		if got := seen[strconv.Itoa(writer)]; got != rounds {
			s.Errorf("%d events of writer %d, want %d", got, writer, rounds)
		}
	}
	expect(s, nil, store.Tx.ActivePulls)
}
