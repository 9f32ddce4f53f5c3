package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// process is a living process, as ps lists it.
type process struct {
	id, parent int
	args       string
}

func processes(t *testing.T) (all []process) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args=").Output()
	must(t, err)
	for line := range strings.Lines(string(out)) {
		var p process
		var state string
		if _, err := fmt.Sscan(line, &p.id, &p.parent, &state); err == nil && !strings.HasPrefix(state, "Z") {
			p.args = strings.Join(strings.Fields(line)[3:], " ")
			all = append(all, p)
		}
	}
	return all
}

// family is a server that the test started, and what descends from it.
type family struct {
	sluice *sluice
	// members has a handle for each, which on Linux cannot come to mean another process.
	members []member
}

type member struct {
	process
	handle *os.Process
}

func (s *sluice) family() *family {
	server := s.process.Process
	f := &family{sluice: s, members: []member{{process{id: server.Pid}, server}}}
	s.t.Cleanup(func() { f.signal(syscall.SIGKILL, f.members[1:]) })
	f.discover()
	return f
}

func (m member) known() bool { return m.handle.Signal(syscall.Signal(0)) == nil }

// discover reports whether it found new descendants.
func (f *family) discover() bool {
	before := len(f.members)
	all := processes(f.sluice.t)
	at := func(id int) int {
		return slices.IndexFunc(f.members, func(m member) bool { return m.id == id && m.known() })
	}
	for found := true; found; {
		found = false
		for _, p := range all {
			if i := at(p.id); i >= 0 {
				f.members[i].args = p.args // It may have been listed between its fork and its exec.
			} else if at(p.parent) >= 0 {
				handle, err := os.FindProcess(p.id)
				must(f.sluice.t, err)
				if m := (member{p, handle}); m.known() {
					f.members, found = append(f.members, m), true
				}
			}
		}
	}
	return len(f.members) > before
}

// running returns the living members whose command line matches.
func (f *family) running(command *regexp.Regexp) []member {
	return slices.DeleteFunc(slices.Clone(f.members), func(m member) bool { return !command.MatchString(m.args) || !m.known() })
}

func (*family) signal(signal syscall.Signal, members []member) {
	for _, m := range members {
		_ = m.handle.Signal(signal) // It may have ended by itself.
	}
}

// killAll freezes all of them first, so that none sees another die, as in a power cut.
func (f *family) killAll() {
	for more := true; more; more = f.discover() {
		f.signal(syscall.SIGSTOP, f.members)
	}
	f.signal(syscall.SIGKILL, f.members[1:])
	f.sluice.stop(syscall.SIGKILL)
}

// awaitNoStrays waits for the end of the descendants, and of whatever else runs from the data directory.
func (f *family) awaitNoStrays() {
	s := f.sluice
	s.t.Helper()
	until(s.t, func() string {
		for _, p := range processes(s.t) {
			descends := slices.ContainsFunc(f.members[1:], func(m member) bool { return m.id == p.id && m.known() })
			if descends || p.id != s.process.Process.Pid && strings.Contains(p.args, s.dataDir) {
				return fmt.Sprintf("the process %d to end: %s", p.id, p.args)
			}
		}
		return ""
	})
}
