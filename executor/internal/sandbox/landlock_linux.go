package sandbox

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The versions of Landlock that brought a right.
const (
	// Before this one, no file can be moved to another directory.
	withMoves    = 2
	withTruncate = 3
	withSockets  = 9
)

const (
	ofFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	toRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR |
		unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	toWriteFiles = toRead | ofFiles | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE
	toWrite      = toWriteFiles | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_REFER
	toMakeDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
)

var rights = map[access]uint64{read: toRead, write: toWrite, writeFiles: toWriteFiles}

func version() (int, error) {
	found, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	switch {
	case errno == unix.EOPNOTSUPP:
		return 0, errors.New("the kernel's Landlock is off; add landlock to its lsm= parameter")
	case errno != 0:
		return 0, errors.New("the kernel has no Landlock, or a seccomp profile refuses it")
	case found < withMoves:
		return 0, errors.New("the kernel's Landlock is too old; it takes Linux 5.19")
	}
	return int(found), nil
}

// Check returns what this kernel leaves open that a newer one would not, or why it can contain nothing.
func Check() (gaps []string, err error) {
	have, err := version()
	if err == nil && have < withTruncate {
		gaps = append(gaps, "empty any file of the server's user (before Linux 6.2)")
	}
	if err == nil && have < withSockets {
		gaps = append(gaps, "connect to the providers of other runs (before version 9 of Landlock)")
	}
	return gaps, err
}

func restrictThread(grants []grant) error {
	have, err := version()
	if err != nil {
		return err
	}
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: toWrite | toMakeDevices}
	if have < withTruncate {
		attributes.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if have < withSockets {
		attributes.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return fmt.Errorf("making Landlock's rules: %w", errno)
	}
	defer unix.Close(int(ruleset))
	for _, g := range grants {
		if err := addRule(ruleset, g.path, rights[g.access]&attributes.Handled_access_fs); err != nil {
			return fmt.Errorf("allowing %s: %w", g.path, err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return fmt.Errorf("enforcing Landlock's rules: %w", errno)
	}
	return nil
}

func addRule(ruleset uintptr, path string, allowed uint64) error {
	// Another run may put a link in the place of what was listed in a shared directory.
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // A seccomp profile may know only the older call.
		fd, err = unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		return err
	}
	if err != nil {
		return nil // What is gone or out of reach needs no rule.
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil {
		return nil // So it is with a mount that does not answer.
	}
	if info.Mode&unix.S_IFMT != unix.S_IFDIR {
		allowed &= ofFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: allowed, Parent_fd: int32(fd)} //nolint:gosec // A descriptor is an int32.
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	// EBADFD is for the kernel's own objects, such as a mounted namespace, which Landlock leaves alone.
	if errno != 0 && errno != unix.EBADFD {
		return errno
	}
	return nil
}

func forbidTracing() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

// dropCapabilities leaves root its rights over files. Several of the others read any
// process's environment. With no_new_privs, no program gets them back.
func dropCapabilities() error {
	const kept = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets = [2]unix.CapUserData{{Effective: sets[0].Effective & kept, Permitted: sets[0].Permitted & kept}}
	return unix.Capset(&header, &sets[0])
}
