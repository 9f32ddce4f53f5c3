package supervisor

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/relay"
	"github.com/sluice/sluice/executor/internal/sandbox"
)

// makeTemp returns the run a temporary directory that no other run can open. It is in
// the data directory, unless that has no room in its paths for sockets, or takes none.
func (r *run) makeTemp(ctx context.Context) (err error) {
	own := filepath.Join(r.DataDir, "tmp")
	if err := disk.MakeDir(own); err != nil {
		return err
	}
	for _, place := range [][2]string{{own, ""}, {os.TempDir(), sandbox.TempPrefix}, {"/tmp", sandbox.TempPrefix}} {
		if r.temp, err = tempForSockets(ctx, place[0], place[1]); err == nil {
			r.dir.NoteTemp(r.temp)
			err = os.Setenv("TMPDIR", r.temp)
			break
		}
	}
	if err != nil || r.Bounds == nil {
		return err
	}
	// The home directory is read-only.
	return os.Setenv("XDG_CACHE_HOME", cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(r.temp, "cache")))
}

func tempForSockets(ctx context.Context, parent, prefix string) (string, error) {
	parent, err := filepath.EvalSymlinks(parent)
	if err != nil {
		return "", err
	}
	// The longest name counts, so that all runs of a server choose alike.
	if len(filepath.Join(parent, prefix+"4294967295")) > relay.MaxTempDir {
		return "", errors.New("its path is too long for sockets")
	}
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	probe, err := new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(dir, "probe"))
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, probe.Close()
}

func (r *run) removeTemp() {
	if err := sandbox.Outside(r.dir.RemoveTemp); err != nil {
		r.log.Printf("cannot remove the temporary directory: %v", err)
	}
}
