// Package process stops what a supervisor has started. terraform-exec does not
// reveal its child, so processes are found by the supervisor's session.
package process

import (
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	killRounds = 100
	killPause  = 10 * time.Millisecond
)

// entry is a living process; zombies are never listed.
type entry struct{ pid, parent, session int }

// children gives this process's living children.
func children() []int {
	var pids []int
	for _, p := range list() {
		if p.parent == os.Getpid() {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// KillAll ends every other process in the session that this process leads,
// whatever its process group, and the descendants that have left the session.
func KillAll() { killSession(os.Getpid()) }

// KillOrphans is KillAll for a session whose leader has just been waited for.
func KillOrphans(leader int) {
	// An id is given out again only once no session goes by it.
	if !slices.ContainsFunc(list(), func(p entry) bool { return p.pid == leader }) {
		killSession(leader)
	}
}

// killSession goes round again because a process can fork as it is killed.
func killSession(leader int) {
	for range killRounds {
		pids := members(list(), leader)
		if len(pids) == 0 {
			return
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have ended by itself.
		}
		time.Sleep(killPause)
	}
}

func members(all []entry, leader int) []int {
	var pids []int
	for found := true; found; {
		found = false
		for _, p := range all {
			if p.pid != leader && !slices.Contains(pids, p.pid) && (p.session == leader || slices.Contains(pids, p.parent)) {
				pids, found = append(pids, p.pid), true
			}
		}
	}
	return pids
}
