// Package measure tells what the machine allows and what process trees use. It
// reads /proc and the cgroup files, and gives zeros where there are none.
package measure

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// clockTick is the unit of the times in /proc on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// Use is what a process and its descendants use.
type Use struct {
	// Memory is the resident anonymous memory in bytes, which the kernel cannot drop.
	Memory int64
	// CPU is the time spent so far, with that of the descendants that have ended.
	CPU time.Duration
}

type lineage struct{ parent, session int }

// Meter measures process trees. It is safe for concurrent use.
type Meter struct {
	mu sync.Mutex
	// known spares reading the machine's other processes more than once.
	known  map[int]lineage
	buffer [1024]byte
}

// Available reports whether a Meter can see processes here.
func Available() bool {
	_, err := os.Stat("/proc/self/statm")
	return err == nil
}

// Trees gives the use of each root with its session and its descendants. A
// process under several roots counts for the nearest.
func (m *Meter) Trees(roots []int) map[int]Use {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refresh()
	uses := make(map[int]Use, len(roots))
	for _, root := range roots {
		uses[root] = Use{}
	}
	for pid := range m.known {
		if root, ok := m.rootOf(pid, uses); ok {
			use := uses[root]
			if stat := m.fields(pid, "stat"); len(stat) > 14 {
				use.CPU += time.Duration(number(stat[11])+number(stat[12])+number(stat[13])+number(stat[14])) * clockTick
			}
			if pages := m.fields(pid, "statm"); len(pages) > 2 {
				use.Memory += (number(pages[1]) - number(pages[2])) * int64(os.Getpagesize())
			}
			uses[root] = use
		}
	}
	return uses
}

func (m *Meter) refresh() {
	proc, err := os.Open("/proc")
	if err != nil {
		return
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(0) // What was read is all there is to go by.
	living := make(map[int]lineage, len(m.known))
	for _, name := range names {
		pid := int(number(name))
		if known, ok := m.known[pid]; ok {
			living[pid] = known
		} else if pid > 0 {
			if stat := m.fields(pid, "stat"); len(stat) > 3 {
				living[pid] = lineage{parent: int(number(stat[1])), session: int(number(stat[3]))}
			}
		}
	}
	m.known = living
}

func (m *Meter) rootOf(pid int, roots map[int]Use) (int, bool) {
	// Bounded, because an id that is given out again can close a loop.
	for range len(m.known) {
		process, ok := m.known[pid]
		if !ok {
			break
		}
		for _, candidate := range [...]int{pid, process.session} {
			if _, ok := roots[candidate]; ok {
				return candidate, true
			}
		}
		pid = process.parent
	}
	return 0, false
}

// fields gives what follows the program's name, if the file has one. It makes
// three system calls where os.ReadFile makes ten.
func (m *Meter) fields(pid int, file string) []string {
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/"+file, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = syscall.Close(fd) }()
	n, err := syscall.Read(fd, m.buffer[:])
	if err != nil {
		return nil
	}
	text := m.buffer[:n]
	return strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
}

// number gives zero for what is not one, such as a limit of "max".
func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}
