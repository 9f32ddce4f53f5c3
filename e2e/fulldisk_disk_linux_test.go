package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// disk is the room that a server has for its data directory.
type disk interface {
	fill()
	free()
}

// smallDisk is a tmpfs that only the server has mounted, and that goes with it.
type smallDisk struct{ *sluice }

// onSmallDisk comes before start. It needs no root, but a machine that allows user namespaces.
func (s *sluice) onSmallDisk() (*smallDisk, error) {
	mounted := []string{"--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=48m,mode=700 tmpfs "$0" && exec "$@"`, s.dataDir}
	if out, err := exec.CommandContext(s.t.Context(), "unshare", append(mounted, "true")...).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	s.program, s.args = "unshare", slices.Concat(mounted, []string{s.program}, s.args)
	return &smallDisk{s}, nil
}

// path leads into the server's own view of the data directory.
func (d *smallDisk) path(name string) string {
	return filepath.Join(fmt.Sprintf("/proc/%d/root", d.process.Process.Pid), d.dataDir, name)
}

func (d *smallDisk) fill() {
	d.t.Helper()
	var info unix.Statfs_t
	if must(d.t, unix.Statfs(d.path(""), &info)); info.Type != unix.TMPFS_MAGIC || info.Blocks*uint64(info.Bsize) > 1<<30 {
		d.t.Fatal("the data directory is not on the small disk")
	}
	filler, err := os.OpenFile(d.path("filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(d.t, err)
	defer filler.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
}

func (d *smallDisk) makeRoom(bytes int64) {
	info, err := os.Stat(d.path("filler"))
	must(d.t, err)
	must(d.t, os.Truncate(d.path("filler"), info.Size()-bytes))
}

func (d *smallDisk) free() { must(d.t, os.Remove(d.path("filler"))) }

// fileLimit has the kernel refuse the server's writes past a file's first page.
type fileLimit struct{ *sluice }

func (l fileLimit) fill() { l.set(func(unix.Rlimit) uint64 { return 4 << 10 }) }

func (l fileLimit) free() { l.set(func(limit unix.Rlimit) uint64 { return limit.Max }) }

func (l fileLimit) set(soft func(unix.Rlimit) uint64) {
	var limit unix.Rlimit
	must(l.t, unix.Prlimit(l.process.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = soft(limit)
	must(l.t, unix.Prlimit(l.process.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
}
