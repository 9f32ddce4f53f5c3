package process

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/executor/internal/checkout"
)

// MarkVariable names the run in the environment of all that its supervisor starts.
const MarkVariable = "SUPERVISED_RUN"

// Identity tells a process from any later one with the same id.
type Identity struct {
	PID     int    `json:"pid"`
	Started uint64 `json:"started"`
	// Era changes when ids start anew: with the machine, or with a container.
	Era string `json:"era"`
}

// Identify returns the identity of a process that has not been waited for.
func Identify(pid int) Identity {
	return Identity{PID: pid, Started: startOf(pid), Era: era()}
}

func era() string {
	boot, _ := checkout.BootID() // The start of the first process still tells most boots apart.
	return fmt.Sprintf("%q %d", boot, startOf(1))
}

// Alive reports whether that very process still exists.
func (i Identity) Alive() bool { return i.Started != 0 && Identify(i.PID) == i }

// EndStrays kills what is left of a run whose supervisor has died: all that has
// its mark, shares a session with such a process in the supervisor's name, or
// descends from either. It returns the ids of those that live on and may be the run's.
func EndStrays(mark string, supervisor Identity) (left []int) {
	for range killRounds {
		certain, doubtful := strays(list(), mark, supervisor)
		if left = slices.Concat(certain, doubtful); len(certain) == 0 {
			break
		}
		for _, pid := range certain {
			_ = syscall.Kill(pid, syscall.SIGKILL) // The next round shows whether it worked.
		}
		time.Sleep(killPause)
	}
	return left
}

func strays(all []entry, mark string, supervisor Identity) (certain, doubtful []int) {
	marks := map[int]string{}
	for _, p := range all {
		marks[p.pid] = markOf(p.pid)
	}
	// An id is given out again only once no session goes by it, so a session is
	// the run's as a whole or not at all. Only a mark can tell which.
	var session []int
	if started := startOf(supervisor.PID); supervisor.Era == era() && (started == 0 || started == supervisor.Started) {
		for _, p := range all {
			if p.session == supervisor.PID {
				session = append(session, p.pid)
			}
		}
	}
	own := slices.ContainsFunc(session, func(pid int) bool { return marks[pid] == mark })
	certain = descendants(all, func(p entry) bool { return marks[p.pid] == mark || own && slices.Contains(session, p.pid) })
	// The run's own code may have started the server that asks.
	certain = slices.DeleteFunc(certain, func(pid int) bool { return pid == os.Getpid() })
	if slices.ContainsFunc(session, func(pid int) bool { return marks[pid] != "" }) {
		return certain, nil
	}
	return certain, session
}

func markOf(pid int) string {
	for entry := range bytes.SplitSeq(environOf(pid), []byte{0}) {
		if mark, ok := bytes.CutPrefix(entry, []byte(MarkVariable+"=")); ok {
			return string(mark)
		}
	}
	return ""
}
