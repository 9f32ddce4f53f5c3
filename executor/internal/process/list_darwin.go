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

// startOf returns the time at which a process started, or 0 if there is none.
func startOf(pid int) uint64 {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0
	}
	return uint64(p.Proc.P_starttime.Nano())
}

// environOf returns the arguments and the environment that a process started with, if they may be read.
func environOf(pid int) []byte {
	environ, _ := unix.SysctlRaw("kern.procargs2", pid)
	return environ
}

// nameOf returns the start of the name of a process's program.
func nameOf(pid int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}
