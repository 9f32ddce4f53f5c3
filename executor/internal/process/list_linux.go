package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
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
