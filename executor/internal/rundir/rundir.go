// Package rundir is the layout of a run's directory, through which alone the
// server and a started supervisor talk to each other.
package rundir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/sluice/sluice/executor/internal/disk"
)

// inheritedLock is the descriptor of the first of exec.Cmd's ExtraFiles.
const inheritedLock = 3

var idPattern = regexp.MustCompile(`^[A-Za-z0-9-]{1,200}$`)

// Dir is one run's directory, which need not exist yet.
type Dir struct{ path string }

// Root holds the directories of all runs.
func Root(dataDir string) string { return filepath.Join(dataDir, "runs") }

// ValidID reports whether id can name a run.
func ValidID(id string) bool { return idPattern.MatchString(id) }

// Of gives the directory of the run with that ID.
func Of(dataDir, id string) (Dir, error) {
	if !ValidID(id) {
		return Dir{}, fmt.Errorf("%q is not a run's ID", id)
	}
	return Dir{filepath.Join(Root(dataDir), id)}, nil
}

// Inherit gives a supervisor its directory. It checks that the process was
// handed the run's lock, and keeps its own children from inheriting that.
func Inherit(path string) (Dir, error) {
	d := Dir{path}
	var held, want syscall.Stat_t
	if syscall.Fstat(inheritedLock, &held) != nil || syscall.Stat(d.life(), &want) != nil ||
		held.Dev != want.Dev || held.Ino != want.Ino {
		return Dir{}, errors.New("a supervisor is started by the server, not by hand")
	}
	syscall.CloseOnExec(inheritedLock)
	return d, nil
}

// Unfinished lists the runs that were claimed and have no result.
func Unfinished(dataDir string) ([]Dir, error) {
	entries, err := os.ReadDir(Root(dataDir))
	var unfinished []Dir
	for _, entry := range entries {
		if d := (Dir{filepath.Join(Root(dataDir), entry.Name())}); !disk.Exists(d.Result()) && disk.Exists(d.life()) {
			unfinished = append(unfinished, d)
		}
	}
	return unfinished, err
}

// Living lists the runs whose supervisors are alive.
func Living(dataDir string) ([]Dir, error) {
	unfinished, err := Unfinished(dataDir)
	var living []Dir
	for _, d := range unfinished {
		lock, err := disk.TryLock(d.life())
		switch {
		case errors.Is(err, disk.ErrLocked):
			living = append(living, d)
		case err != nil:
			return nil, err
		default:
			lock.Release()
		}
	}
	return living, err
}

func (d Dir) file(name string) string { return filepath.Join(d.path, name) }
func (d Dir) life() string            { return d.file("life.lock") }

// Path is the directory itself.
func (d Dir) Path() string { return d.path }

// Log is the run's masked output.
func (d Dir) Log() string { return d.file("log") }

// Changes is a plan as people read it, without sensitive values.
func (d Dir) Changes() string { return d.file("changes") }

// Bundle is a plan's working directory, packed for another machine.
func (d Dir) Bundle() string { return d.file("bundle") }

// Generated is what hooks have generated.
func (d Dir) Generated() string { return d.file("generated.json") }

// Progress is how far an apply is with each resource.
func (d Dir) Progress() string { return d.file("progress") }

// Result exists once the run has ended in order.
func (d Dir) Result() string { return d.file("result.json") }

// Journal is an apply's record of its changes. It holds secrets, and exists until the state is known to be saved.
func (d Dir) Journal() string { return d.file("journal") }

// Request says what the run's slot was given for.
func (d Dir) Request() string { return d.file("request.json") }

// SupervisorID holds the identity of the run's latest supervisor, until all its processes are known to have ended.
func (d Dir) SupervisorID() string { return d.file("supervisor.json") }

// SupervisorOutput is the supervisor's own standard error.
func (d Dir) SupervisorOutput() string { return d.file("supervisor.err") }

// Claim creates the directory and takes the lock that means "this run is
// alive", waiting for any supervisor that has it.
func (d Dir) Claim(ctx context.Context) (*disk.Lock, error) {
	if err := disk.MakeDir(d.path); err != nil {
		return nil, err
	}
	return disk.AwaitLock(ctx, d.life())
}

// AwaitEnd returns when the run has no living supervisor.
func (d Dir) AwaitEnd(ctx context.Context) error {
	lock, err := disk.AwaitLock(ctx, d.life())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		lock.Release()
	}
	return err
}

// Reset removes what an attempt that died left behind.
func (d Dir) Reset() error {
	return errors.Join(d.removeWork(), os.RemoveAll(d.Log()), os.RemoveAll(d.DiscardMark()))
}

// StartedMark exists after MarkStarted.
func (d Dir) StartedMark() string { return d.file("started") }

// MarkStarted records an apply before it does anything.
func (d Dir) MarkStarted() error { return disk.Mark(d.StartedMark()) }

// Started reports whether MarkStarted may have been called.
func (d Dir) Started() bool {
	_, err := os.Lstat(d.StartedMark())
	return !errors.Is(err, fs.ErrNotExist)
}

// RequestCancel asks the run's present or future supervisor to stop.
func (d Dir) RequestCancel() error {
	if err := disk.MakeDir(d.path); err != nil {
		return err
	}
	return os.WriteFile(d.file("cancel"), nil, 0o600)
}

// CancelRequested reports whether RequestCancel was called.
func (d Dir) CancelRequested() bool { return disk.Exists(d.file("cancel")) }
