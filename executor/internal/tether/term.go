// Package tether ties a leased run's supervisor to its worker. The worker holds
// the lease and reaches the database. The supervisor asks it to store and to
// fetch, and ends the run by itself when the lease is not renewed.
package tether

import (
	"time"

	"golang.org/x/sys/unix"
)

// The parts of a lease's length that are left when its run is interrupted,
// when its supervisor kills it, and when its worker does.
const (
	interruptShare = 3
	killShare      = 10
	overruleShare  = 20
)

// poll stands in for timers, which stand still while a machine is suspended.
const poll = 20 * time.Millisecond

// Term is the end of a lease by two clocks that all of a machine's processes share,
// so that it does not matter how late it is read. The wall clock can be set back, and
// the steady one misses a suspension.
type Term struct {
	Wall   time.Time     `json:"wall"`
	Steady time.Duration `json:"steady"`
	// Length is the most that has been seen to be left.
	Length time.Duration `json:"length"`
}

// Renewed gives the term that follows t, which may be the zero Term.
func (t Term) Renewed(until time.Time) Term {
	// In this order, a pause between the two readings makes the term shorter.
	now := steadyNow()
	left := time.Until(until)
	return Term{Wall: until.Round(0), Steady: now + left, Length: max(t.Length, left)}
}

// within reports whether no more than one share of the length is left.
func (t Term) within(share time.Duration) bool {
	return min(time.Until(t.Wall), t.Steady-steadyNow()) <= t.Length/share
}

func steadyNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}
