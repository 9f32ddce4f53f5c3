package process

import "golang.org/x/sys/unix"

// zombie is SZOMB of sys/proc.h.
const zombie = 5

func list() []entry {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // Without it there is nothing to go by.
	var all []entry
	for i := range processes {
		p := &processes[i]
		pid := int(p.Proc.P_pid)
		// To getsid, the kernel's id of 0 means the caller.
		if session, err := unix.Getsid(pid); err == nil && pid > 0 && p.Proc.P_stat != zombie {
			all = append(all, entry{pid: pid, parent: int(p.Eproc.Ppid), session: session})
		}
	}
	return all
}
