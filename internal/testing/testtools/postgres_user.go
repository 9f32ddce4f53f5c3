package testtools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// settle picks the server's user, and a directory and programs within that user's reach.
func (p *Postgres) settle(ctx context.Context, dir string) (err error) {
	if os.Geteuid() != 0 {
		p.dir, err = os.MkdirTemp(dir, "postgres")
		return err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	p.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)} //nolint:gosec // That is the size of an ID.

	for _, dir = range []string{dir, os.TempDir(), "/tmp"} {
		if openToAll(dir) {
			break
		}
	}
	if p.dir, err = os.MkdirTemp(dir, "postgres"); err != nil {
		return err
	}
	if err := os.Chown(p.dir, uid, gid); err != nil || openToAll(p.bin) {
		return err
	}
	return p.bringPrograms(ctx)
}

func (p *Postgres) bringPrograms(ctx context.Context) error {
	const linkOrCopy = `for part in bin lib share; do cp -Rl "$1/$part" . 2>/dev/null || { rm -rf $part; cp -R "$1/$part" .; } || exit; done`
	prefix := filepath.Dir(p.bin)
	bring := exec.CommandContext(ctx, "/bin/sh", "-c", "umask 022; "+linkOrCopy, "sh", prefix)
	bring.Dir, p.bin = p.dir, filepath.Join(p.dir, "bin")
	if output, err := bring.CombinedOutput(); err != nil {
		return fmt.Errorf("copying PostgreSQL: %w: %s", err, output)
	}
	return errors.Join(relocate(filepath.Join(p.bin, "initdb"), prefix, p.dir), relocate(filepath.Join(p.bin, "postgres"), prefix, p.dir))
}

// relocate changes the paths that conda has written into a program, each with NULs to spare after it.
func relocate(program, from, to string) error {
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	for rest := content; ; {
		at := bytes.Index(rest, []byte(from+"/"))
		if at < 0 {
			break
		}
		path, after, _ := bytes.Cut(rest[at:], []byte{0})
		after = bytes.TrimLeft(after, "\x00")
		room, moved := rest[at:len(rest)-len(after)], to+string(path[len(from):])
		if len(moved) < len(room) {
			clear(room)
			copy(room, moved)
		}
		rest = after
	}
	// It may be a link to the installed file.
	if err := os.Remove(program); err != nil {
		return err
	}
	// A child forked meanwhile would hold the file open, and so keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.WriteFile(program, content, 0o600), os.Chmod(program, 0o755)) //nolint:gosec // Another user runs it.
}

func openToAll(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil || !filepath.IsAbs(dir) {
		return false
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}
