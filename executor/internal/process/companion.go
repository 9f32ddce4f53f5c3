package process

import (
	"os/exec"
	"sync"
	"syscall"
)

// companions are the children that serve a Guard's child, and are not it.
var companions struct {
	sync.Mutex
	pids map[int]bool
}

// StartCompanion starts a child that a Guard neither interrupts nor waits for.
// KillAll ends it like any other.
func StartCompanion(cmd *exec.Cmd) error {
	companions.Lock()
	defer companions.Unlock()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return err
	}
	if companions.pids == nil {
		companions.pids = map[int]bool{}
	}
	companions.pids[cmd.Process.Pid] = true
	return nil
}

// WaitCompanion waits for what StartCompanion started.
func WaitCompanion(cmd *exec.Cmd) error {
	err := cmd.Wait()
	companions.Lock()
	defer companions.Unlock()
	delete(companions.pids, cmd.Process.Pid)
	return err
}
