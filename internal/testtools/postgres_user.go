package testtools

import (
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
	const linkOrCopy = `for part in bin lib share; do cp -Rl "$1/$part" . 2>/dev/null || { rm -rf $part; cp -R "$1/$part" .; } || exit; done`
	bring := exec.CommandContext(ctx, "/bin/sh", "-c", "umask 022; "+linkOrCopy, "sh", filepath.Dir(p.bin))
	bring.Dir, p.bin = p.dir, filepath.Join(p.dir, "bin")
	if output, err := bring.CombinedOutput(); err != nil {
		return fmt.Errorf("copying PostgreSQL: %w: %s", err, output)
	}
	return nil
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
