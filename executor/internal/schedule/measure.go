package schedule

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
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

// TreeMeter measures process trees. It is safe for concurrent use.
type TreeMeter struct {
	mu sync.Mutex
	// known spares reading the machine's other processes more than once.
	known  map[int]lineage
	buffer [1024]byte
}

// CanMeasure reports whether a Meter can see processes here.
func CanMeasure() bool {
	_, err := os.Stat("/proc/self/statm")
	return err == nil
}

// Trees returns the use of each root with its session and its descendants. A
// process under several roots counts for the nearest.
func (m *TreeMeter) Trees(roots []int) map[int]Use {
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

func (m *TreeMeter) refresh() {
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

func (m *TreeMeter) rootOf(pid int, roots map[int]Use) (int, bool) {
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

// fields returns what follows the program's name, if the file has one. It makes
// three system calls where os.ReadFile makes ten.
func (m *TreeMeter) fields(pid int, file string) []string {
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

// number returns zero for what is not one, such as a limit of "max".
func number(text string) int64 {
	n, _ := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n
}

// Machine reads the limits that apply to this process.
type Machine struct{ root fs.FS }

// Host is the machine that this process runs on.
func Host() Machine { return Machine{os.DirFS("/")} }

// Memory is the lowest of the machine's memory and its cgroups' limits, in bytes.
func (m Machine) Memory() int64 {
	lowest := valueOf(m.read("proc/meminfo"), "MemTotal:") << 10
	for _, dir := range m.cgroups("memory") {
		for _, file := range []string{"memory.max", "memory.high", "memory.limit_in_bytes"} {
			if limit := number(m.read(dir + "/" + file)); limit > 0 && limit < lowest {
				lowest = limit
			}
		}
	}
	return lowest
}

// Cores is how many cores this process may keep busy, rounded up. GOMAXPROCS
// would not do: it is never below two for a quota, and can be set for the server alone.
func (m Machine) Cores() int {
	cores := int64(runtime.NumCPU())
	for _, dir := range m.cgroups("cpu") {
		quota, period, unified := strings.Cut(m.read(dir+"/cpu.max"), " ")
		if !unified {
			quota, period = m.read(dir+"/cpu.cfs_quota_us"), m.read(dir+"/cpu.cfs_period_us")
		}
		if quota, period := number(quota), number(period); quota > 0 && period > 0 {
			cores = min(cores, (quota+period-1)/period)
		}
	}
	return int(cores)
}

// MemoryKills counts the processes of this cgroup that the kernel has killed for memory.
func (m Machine) MemoryKills() int64 {
	for _, dir := range m.cgroups("memory") {
		if events := m.read(dir+"/memory.events") + m.read(dir+"/memory.oom_control"); events != "" {
			return valueOf(events, "oom_kill")
		}
	}
	return 0
}

// cgroups returns the directories of this process's cgroup and of those above it,
// nearest first. A container may have only the last, which is then its own.
func (m Machine) cgroups(controller string) []string {
	var mount, own string
	for line := range strings.Lines(m.read("proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		if slices.Contains(strings.Split(controllers, ","), controller) {
			mount, own = controller, group
			break
		}
		if controllers == "" {
			own = group
		}
	}
	var dirs []string
	for own = path.Join("/", own); ; own = path.Dir(own) {
		dirs = append(dirs, path.Join("sys/fs/cgroup", mount, own))
		if own == "/" {
			return dirs
		}
	}
}

func (m Machine) read(name string) string {
	content, _ := fs.ReadFile(m.root, name) // A missing file sets no limit.
	return string(content)
}

func valueOf(text, key string) int64 {
	fields := strings.Fields(text)
	if i := slices.Index(fields, key); i >= 0 && i+1 < len(fields) {
		return number(fields[i+1])
	}
	return 0
}
