package disk

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// flock cannot be given a context, so a wait is a series of attempts.
const lockRetry = 25 * time.Millisecond

// ErrLocked means that somebody else holds a lock.
var ErrLocked = errors.New("the file is locked")

// Lock is an exclusive flock. The kernel drops it when the last process that
// has its file open ends, however that happens.
type Lock struct{ file *os.File }

// TryLock takes the lock at path, creating the file, or fails with ErrLocked.
func TryLock(path string) (*Lock, error) {
	for {
		lock, err := lockFile(path)
		if err != nil || !lock.removed() {
			return lock, err
		}
		lock.Release()
	}
}

// removed reports whether the last holder called Remove after this one had opened the file.
func (l *Lock) removed() bool {
	held, err := l.file.Stat()
	named, nameErr := os.Stat(l.file.Name())
	return errors.Is(nameErr, os.ErrNotExist) || err == nil && nameErr == nil && !os.SameFile(held, named)
}

func lockFile(path string) (*Lock, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, &os.PathError{Op: "flock", Path: path, Err: err}
	}
	return &Lock{file: file}, nil
}

// AwaitLock is TryLock that waits for the holder.
func AwaitLock(ctx context.Context, path string) (*Lock, error) {
	for {
		lock, err := TryLock(path)
		if !errors.Is(err, ErrLocked) {
			return lock, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockRetry):
		}
	}
}

// File shares the lock with a child process that inherits it.
func (l *Lock) File() *os.File { return l.file }

// Release gives up the lock. It can be repeated.
func (l *Lock) Release() {
	// Closing alone leaves it held by any child that is between fork and exec.
	_ = syscall.Flock(int(l.file.Fd()), syscall.LOCK_UN)
	_ = l.file.Close()
}

// Remove is Release that leaves no file behind. It must not be repeated.
func (l *Lock) Remove() {
	_ = os.Remove(l.file.Name()) // An empty file does no harm.
	l.Release()
}
