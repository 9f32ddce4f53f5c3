package journal

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/executor/internal/disk"
)

// file takes one append at a time, and any number of syncs.
type file struct {
	handle *os.File
	size   atomic.Int64

	syncing sync.Mutex
	synced  int64
	// syncErr stays, since a second sync may succeed without the pages that the first has lost.
	syncErr error
}

// createFile leaves either a durable file or none.
func createFile(path string, first []byte) (*file, error) {
	handle, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{handle: handle}
	if err := errors.Join(f.append(first), f.sync(), disk.Sync(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, handle.Close(), os.Remove(path))
	}
	return f, nil
}

// append takes back half a line, which would be damage once another followed it.
func (f *file) append(line []byte) error {
	if _, err := f.handle.WriteAt(line, f.size.Load()); err != nil {
		return errors.Join(err, f.handle.Truncate(f.size.Load()))
	}
	f.size.Add(int64(len(line)))
	return nil
}

// sync makes all earlier appends durable. Those who wait for one sync share the next.
func (f *file) sync() error {
	wanted := f.size.Load()
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.synced < wanted {
		f.synced = f.size.Load()
		if err := f.handle.Sync(); f.syncErr == nil {
			f.syncErr = err
		}
	}
	return f.syncErr
}
