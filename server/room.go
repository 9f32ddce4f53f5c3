package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// probeBytes is about what the store writes for one webhook.
const probeBytes = 64 << 10

// checkRoom writes a scratch file, which unlike a count of free blocks also meets
// a quota, a lack of inodes and a read-only disk. Its error names no path.
func checkRoom(dir string) error {
	file, err := os.CreateTemp(dir, ".probe-")
	if err == nil {
		if err = os.Remove(file.Name()); err == nil {
			// Some file systems compress.
			_, err = io.CopyN(file, rand.Reader, probeBytes)
		}
		err = errors.Join(err, file.Close())
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("the data directory cannot be written: %w", failed.Err)
	}
	return err
}
