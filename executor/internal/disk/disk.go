// Package disk has the file operations whose outcome after a crash matters.
package disk

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// WriteFile replaces a file, durably and all or nothing. Only its owner can read it.
func WriteFile(path string, content []byte) error {
	aside, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	defer os.Remove(aside.Name())
	_, err = aside.Write(content)
	if err := errors.Join(err, aside.Sync(), aside.Close()); err != nil {
		return err
	}
	if err := os.Rename(aside.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// PutFile is WriteFile that also makes the file's directory.
func PutFile(path string, content []byte) error {
	if err := MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	return WriteFile(path, content)
}

// WriteJSON is WriteFile for a value.
func WriteJSON[T any](path string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteFile(path, content)
}

// ReadJSON reads a value from a file.
func ReadJSON[T any](path string) (T, error) {
	var value T
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	return value, err
}

// Checksum tells one content of a file from another.
func Checksum(path string) (string, error) {
	content, err := os.ReadFile(path)
	return fmt.Sprintf("%x", sha256.Sum256(content)), err
}

// Mark durably creates an empty file. The error is fs.ErrExist for all but the first caller.
func Mark(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), Sync(filepath.Dir(path)))
}

// Exists reports whether there is anything at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// MakeDir durably creates a private directory and its missing parents.
func MakeDir(path string) error {
	if Exists(path) {
		return nil
	}
	parent := filepath.Dir(path)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(parent)
}

// Sync flushes a file or a directory.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Reserve takes up space that removing the file gives back. The content is
// random, since some file systems compress.
func Reserve(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size)
	return errors.Join(err, file.Close())
}

// CopyFile copies a file to a new one.
func CopyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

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

// ampleRoom is more than a failed program may have freed by clearing up, and than a plan's result takes.
const ampleRoom = 1 << 20

// Blame adds to a failure that may not name its cause that the disk of dir is full, if it is.
func Blame(failure error, dir string) error {
	if strings.Contains(failure.Error(), syscall.ENOSPC.Error()) {
		return failure
	}
	probe := filepath.Join(dir, ".probe-"+rand.Text())
	defer os.Remove(probe)
	if err := Reserve(probe, ampleRoom); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return errors.Join(failure, err)
	}
	return failure
}
