package process

import "syscall"

// macOS has no such signal; KillOrphans clears up there.
func dieWithParent(*syscall.SysProcAttr) {}
