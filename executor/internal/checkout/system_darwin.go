package checkout

import (
	"errors"
	"syscall"
)

// BootID changes when the machine restarts.
func BootID() (string, error) { return syscall.Sysctl("kern.bootsessionuuid") }

// EnforceModes has the children that start until undo is called obey read-only modes.
func EnforceModes() (undo func() error, err error) {
	if syscall.Geteuid() == 0 {
		return nil, errors.New("root can write read-only files")
	}
	return func() error { return nil }, nil
}
