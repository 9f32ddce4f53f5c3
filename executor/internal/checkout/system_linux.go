package checkout

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// noRootBit is SECBIT_NOROOT: a program that root starts gets only the ambient capabilities.
const noRootBit = 1

// BootID changes when the machine restarts.
func BootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id), err
}

// EnforceModes has the children that start until undo is called obey read-only
// modes. Root's children lose CAP_DAC_OVERRIDE, and no other capability.
func EnforceModes() (undo func() error, err error) {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := new([2]unix.CapUserData)
	if err := unix.Capget(header, &sets[0]); err != nil {
		return nil, err
	}
	holds := func(capability uintptr) bool { return sets[capability/32].Permitted&(1<<(capability%32)) != 0 }
	switch {
	case !holds(unix.CAP_DAC_OVERRIDE):
		return func() error { return nil }, nil
	case !holds(unix.CAP_DAC_READ_SEARCH):
		// Providers pass over credentials that they cannot read, and use others.
		return nil, errors.New("root can write read-only files, and lacks CAP_DAC_READ_SEARCH")
	}
	bits, err := unix.PrctlRetInt(unix.PR_GET_SECUREBITS, 0, 0, 0, 0)
	if err != nil {
		return nil, err
	}
	sets[0].Inheritable, sets[1].Inheritable = sets[0].Permitted&^(1<<unix.CAP_DAC_OVERRIDE), sets[1].Permitted
	// Capabilities belong to threads, and any thread can start a child. Go reaches them all only without cgo.
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		err = errno
	}
	for capability := range uintptr(64) {
		if err == nil && holds(capability) && capability != unix.CAP_DAC_OVERRIDE {
			err = prctlAllThreads(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, capability)
		}
	}
	if err == nil {
		err = prctlAllThreads(unix.PR_SET_SECUREBITS, uintptr(bits|noRootBit), 0)
	}
	if err != nil {
		return nil, fmt.Errorf("root can write read-only files, and cannot give that up: %w", err)
	}
	return func() error { return prctlAllThreads(unix.PR_SET_SECUREBITS, uintptr(bits), 0) }, nil
}

func prctlAllThreads(option, first, second uintptr) error {
	if _, _, errno := syscall.AllThreadsSyscall6(unix.SYS_PRCTL, option, first, second, 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
