package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/datadir"
)

const (
	// An apply holds back up to 128 MiB, and one large provider unpacks to about 1 GB.
	leastRoom, ampleRoom = 256 << 20, 2 << 30

	ownIt = "run this as the server's user, and make that user the owner of the directory and all in it; or choose another --data-dir"
)

func (e exam) checkDataDir() {
	info, err := os.Stat(e.DataDir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		e.checkMissingDataDir()
		return
	case err != nil:
		e.fail(ownIt, "%v", err)
		return
	case !info.IsDir():
		e.fail("choose another --data-dir", "%s is not a directory", e.DataDir)
		return
	}
	switch err := datadir.Check(e.DataDir); {
	case errors.Is(err, fs.ErrPermission):
		e.fail(ownIt, "%v", err)
		return
	case err != nil:
		e.fail("run the release that last served from it, or choose another --data-dir", "%v", err)
		return
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		e.warn("chmod 700 "+e.DataDir, "it is open to other users (mode %o), and holds states and plans with their secrets", mode)
	}
	database := filepath.Join(e.DataDir, datadir.Database)
	if err := unix.Access(database, unix.R_OK|unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
		e.fail(ownIt, "%s cannot be read and written: %v", database, err)
	}
	e.checkWriting()
	e.checkRoom(e.DataDir)
}

func (e exam) checkMissingDataDir() {
	parent := e.DataDir
	for errors.Is(unix.Access(parent, unix.F_OK), fs.ErrNotExist) && parent != filepath.Dir(parent) {
		parent = filepath.Dir(parent)
	}
	if err := unix.Access(parent, unix.W_OK|unix.X_OK); err != nil {
		e.fail("make it, with mode 700 and the server's user as its owner", "%s does not exist, and cannot be made in %s: %v", e.DataDir, parent, err)
		return
	}
	e.warn("if the server has run before, check --data-dir and its volume; else the first start makes it", "%s does not exist", e.DataDir)
	e.checkRoom(parent)
}

// checkWriting tries flock, by which the server knows whether a run is alive.
func (e exam) checkWriting() {
	first, err := os.CreateTemp(e.DataDir, ".doctor-*")
	if err != nil {
		e.fail(ownIt, "it cannot be written: %v", err)
		return
	}
	defer os.Remove(first.Name())
	defer first.Close()
	_, err = first.WriteString("doctor\n")
	second, openErr := os.OpenFile(first.Name(), os.O_RDWR, 0)
	if openErr == nil {
		defer second.Close()
	}
	if err := errors.Join(err, first.Sync(), openErr); err != nil {
		e.fail("check the disk's room and health", "it cannot be written: %v", err)
		return
	}
	lock := func(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) }
	if lock(first) != nil || !errors.Is(lock(second), unix.EWOULDBLOCK) {
		e.fail("move it to a local disk or a block volume", "its file system does not enforce locks")
		return
	}
	e.ok("%s can be written, and its locks work", e.DataDir)
}

func (e exam) checkRoom(dir string) {
	const fix = "enlarge the disk, or lower --cache-limit or --retention"
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	switch free := disk.Bavail * uint64(disk.Bsize); {
	case err != nil:
		e.warn("check it with df", "its room is not known: %v", err)
	case free < leastRoom:
		e.fail(fix, "only %s is free", humanize.Bytes(free))
	case free < ampleRoom:
		e.warn(fix, "only %s is free, which a few large providers fill", humanize.Bytes(free))
	default:
		e.ok("%s is free", humanize.Bytes(free))
	}
}
