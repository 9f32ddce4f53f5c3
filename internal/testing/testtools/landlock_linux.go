package testtools

import (
	"testing"

	"golang.org/x/sys/unix"
)

// HasLandlock asks the kernel, and not Sluice, whether runs can be contained.
func HasLandlock(t testing.TB) bool {
	t.Helper()
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		LeftOut(t, "containment is not tested, since the kernel has no Landlock of version 2")
		return false
	}
	return true
}
