package measure

import (
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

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

// cgroups gives the directories of this process's cgroup and of those above it,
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
