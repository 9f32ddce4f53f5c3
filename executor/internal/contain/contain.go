// Package contain keeps a repository's code away from the server's files, with Landlock.
//
// Landlock binds a thread and what that thread starts, so a supervisor needs no
// wrapper program. Each child is started from a thread of its own, under the
// children's rules. The goroutine that does the run's work is bound too, by wider
// rules, so that a symlink which a child leaves cannot make it fetch a secret.
package contain

import (
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
)

// children is nil until Enter.
var children atomic.Pointer[Rules]

// Enter binds the calling goroutine by own for the rest of its life, and all that
// Child starts by forChildren. It is for supervisors only.
func Enter(own, forChildren Rules) error {
	// A child may trace a thread that shares its rules, and would have the whole process.
	if err := forbidTracing(); err != nil {
		return err
	}
	children.Store(&forChildren)
	runtime.LockOSThread()
	return restrictThread(own.grants())
}

// Lend lets later children write plain files in dir.
func Lend(dir string) {
	if rules := children.Load(); rules != nil {
		wider := *rules
		wider.Files = slices.Concat(rules.Files, Resolve(dir))
		children.Store(&wider)
	}
}

// Child calls start under the children's rules, if there are any. The thread ends with the
// call, so start must not return before the end of a process that dies with its parent.
func Child(start func() error) error {
	rules := children.Load()
	if rules == nil {
		return start()
	}
	return Outside(func() error {
		// Go ends a thread that is never unlocked, and makes no other thread from it.
		runtime.LockOSThread()
		err := restrictThread(rules.grants())
		if err == nil {
			err = dropCapabilities()
		}
		if err != nil {
			return fmt.Errorf("containing the process: %w", err)
		}
		return start()
	})
}

// Output is cmd.Output by way of Child.
func Output(cmd *exec.Cmd) (printed []byte, err error) {
	err = Child(func() (err error) {
		printed, err = cmd.Output()
		return err
	})
	return printed, err
}

// Outside calls work under no rules. work must follow no path that a child can change.
func Outside(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return <-done
}
