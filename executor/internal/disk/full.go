package disk

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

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
