package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"github.com/sluice/sluice/executor/internal/sandbox"
)

func list() []entry {
	dirs, _ := os.ReadDir("/proc") // Without it there is nothing to go by.
	var all []entry
	for _, dir := range dirs {
		pid, err := strconv.Atoi(dir.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + dir.Name() + "/stat")
		if err != nil {
			continue
		}
		var state string
		var group int
		p := entry{pid: pid}
		// The fields follow the program's name, which can itself hold a parenthesis.
		fields := string(stat[bytes.LastIndexByte(stat, ')')+1:])
		if _, err := fmt.Sscan(fields, &state, &p.parent, &group, &p.session); err == nil && state != "Z" && state != "X" {
			all = append(all, p)
		}
	}
	return all
}

// startOf returns the tick since boot at which a process started, or 0 if there is none.
func startOf(pid int) uint64 {
	const startField = 19
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField {
		return 0
	}
	started, _ := strconv.ParseUint(string(fields[startField]), 10, 64)
	return started
}

// environOf returns the environment that a process started with, if it may be read.
func environOf(pid int) []byte {
	environ, _ := sandbox.ReadOutside(fmt.Sprintf("/proc/%d/environ", pid))
	return environ
}

// nameOf returns the start of the name of a process's program.
func nameOf(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return string(bytes.TrimSpace(name))
}
