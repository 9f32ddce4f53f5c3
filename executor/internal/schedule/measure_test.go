package schedule

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"testing/fstest"
)

func TestLimitsOfCgroups(t *testing.T) {
	for name, test := range map[string]struct {
		files         map[string]string
		memory, kills int64
		cores         int
	}{
		"none": {memory: 1000 << 10, cores: runtime.NumCPU()},
		"version 2, limited above its own": {memory: 500, kills: 2, cores: 1, files: map[string]string{
			"proc/self/cgroup":                "0::/a/b\n",
			"sys/fs/cgroup/a/b/memory.max":    "max\n",
			"sys/fs/cgroup/a/b/memory.events": "oom 7\noom_kill 2\n",
			"sys/fs/cgroup/a/b/cpu.max":       "max 100000\n",
			"sys/fs/cgroup/a/memory.max":      "500\n",
			"sys/fs/cgroup/a/memory.events":   "oom_kill 9\n",
			"sys/fs/cgroup/a/cpu.max":         "50000 100000\n",
		}},
		"version 1, in a container": {memory: 600, kills: 3, cores: 1, files: map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n0::/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "600\n",
			"sys/fs/cgroup/memory/memory.oom_control":    "oom_kill_disable 0\noom_kill 3\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "100000\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
		}},
		"version 1, unlimited": {memory: 1000 << 10, cores: runtime.NumCPU(), files: map[string]string{
			"proc/self/cgroup":                           "4:memory:/\n2:cpu:/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":         "-1\n",
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":        "100000\n",
		}},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  1000 kB\nMemFree: 1 kB\n")}}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		m := Machine{root}
		if m.Memory() != test.memory || m.Cores() != test.cores || m.MemoryKills() != test.kills {
			t.Errorf("%s: %d bytes, %d cores and %d kills", name, m.Memory(), m.Cores(), m.MemoryKills())
		}
	}
}

func TestADescendantCountsForTheNearestRoot(t *testing.T) {
	if !CanMeasure() {
		t.Skip("processes cannot be measured here")
	}
	const held = 20 << 20
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `(held=$(head -c 20971520 /dev/zero | tr '\0' x); echo; read line); true`)
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		_, err = output.Read(make([]byte, 1))
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = input.Close(), cmd.Wait() }()

	var meter TreeMeter
	self, child := os.Getpid(), cmd.Process.Pid
	together, apart := meter.Trees([]int{self}), meter.Trees([]int{self, child})
	if apart[child].Memory < held || together[self].Memory-apart[self].Memory < held/2 {
		t.Errorf("together %+v, apart %+v", together, apart)
	}
}

func BenchmarkTrees(b *testing.B) {
	var meter TreeMeter
	for b.Loop() {
		meter.Trees([]int{os.Getpid()})
	}
}
