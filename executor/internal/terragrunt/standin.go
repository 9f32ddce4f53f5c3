package terragrunt

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/process"
)

const (
	// standInName is the name of a link to this very program.
	standInName = "sluice-engine"
	// SocketVariable tells a stand-in where its supervisor listens.
	SocketVariable = "SLUICE_ENGINE_SOCKET"
)

// Terragrunt gives its engine no argument that could choose a subcommand, so the
// program's name must, before any main function sees the arguments.
func init() {
	if filepath.Base(os.Args[0]) != standInName {
		return
	}
	answer, err := handOver(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, "the run's supervisor did not answer:", err)
		os.Exit(1)
	}
	_, _ = os.Stdout.Write(answer.Stdout) // Nobody is left to tell.
	_, _ = os.Stderr.Write(answer.Stderr)
	os.Exit(answer.Status)
}

func handOver(ctx context.Context) (Answer, error) {
	dir, dirErr := os.Getwd()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv(SocketVariable))
	if err := errors.Join(dirErr, err); err != nil {
		return Answer{}, err
	}
	defer conn.Close()
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return Answer{}, err
	}
	// Unlike JSON, gob keeps values that are not UTF-8.
	if err := gob.NewEncoder(conn).Encode(Call{Args: os.Args[1:], Dir: dir, Environ: withoutSettings(os.Environ())}); err != nil {
		return Answer{}, err
	}
	var answer Answer
	err = gob.NewDecoder(conn).Decode(&answer)
	return answer, err
}

// StandIn is a program that hands its arguments, directory and environment to this process, and ends as it is told to.
type StandIn struct {
	Program, Socket string
	listener        net.Listener
}

// Listen makes a stand-in.
func Listen(ctx context.Context) (*StandIn, error) {
	// A socket's path must be short, which one in the data directory need not be.
	private, err := os.MkdirTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	s := &StandIn{Program: filepath.Join(private, standInName), Socket: filepath.Join(private, "socket")}
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, s.Program)
	}
	if err == nil {
		s.listener, err = new(net.ListenConfig).Listen(ctx, "unix", s.Socket)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(private))
	}
	return s, nil
}

// Close can be repeated.
func (s *StandIn) Close() {
	_ = s.listener.Close()                   // It may be closed already.
	_ = os.RemoveAll(filepath.Dir(s.Socket)) // It also goes with the run's temporary directory.
}

// Serve answers the calls, one at a time, and returns nil after Close. An error of engine ends all that the run has started.
func (s *StandIn) Serve(ctx context.Context, engine func(Call) (Answer, error)) error {
	defer context.AfterFunc(ctx, s.Close)()
	for {
		conn, err := s.listener.Accept()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil:
			return failure.Wrap(err, "cannot hear from terragrunt")
		}
		var call Call
		// A stand-in that cannot be heard or answered fails, and Terragrunt says so.
		if gob.NewDecoder(conn).Decode(&call) == nil {
			answer, err := engine(call)
			if err != nil {
				process.KillAll() // First, or Terragrunt would see a failure and run its error hooks.
				_ = conn.Close()
				return err
			}
			_ = gob.NewEncoder(conn).Encode(answer)
		}
		_ = conn.Close()
	}
}

const (
	// CacheDir is where, in a unit's directory, Terragrunt puts its working directories.
	CacheDir = ".terragrunt-cache"
	// Marker tells the command that Sluice asked for from those of hooks. A real
	// engine rejects it, so a configuration that goes around the stand-in does nothing.
	Marker = "-sluice-handover"
)

// Call is a command that Terragrunt wants its engine to run.
type Call struct {
	Args []string
	// Dir is absolute, and has no symlinks in it.
	Dir     string
	Environ []string
	// Caller is the id of Terragrunt's process, which waits for the answer.
	Caller int
}

// Answer is how a call ended.
type Answer struct {
	Stdout, Stderr []byte
	Status         int
}

// Command is the engine's subcommand, or "version" for any way of asking that.
func (c Call) Command() string {
	if len(c.Args) == 0 {
		return ""
	}
	return strings.TrimLeft(c.Args[0], "-")
}

// Marked reports whether the call has the Marker.
func (c Call) Marked() bool { return slices.Contains(c.Args, Marker) }

// Unit is the directory of the unit that the call is for, in a run of the unit own.
// Older versions read some dependencies from a temporary directory in own's
// cache. Nothing tells whose that is, so it stands for itself.
func (c Call) Unit(own string) string {
	unit, below, cached := strings.Cut(c.Dir, "/"+CacheDir+"/")
	if cached && unit == own && !strings.Contains(below, "/") {
		return c.Dir
	}
	return unit
}

// Added returns the arguments that the configuration added to the given ones, with
// each option and its value as one word.
func (c Call) Added(given []string) []string {
	var added []string
	words := c.Args[1:]
	for i := 0; i < len(words); i++ {
		word := words[i]
		// Terragrunt drops a -var before an apply, and leaves its value behind.
		if !strings.HasPrefix(word, "-") || slices.Contains(given, word) {
			continue
		}
		word = "-" + strings.TrimLeft(word, "-")
		if slices.Contains(valueOptions, word) && i+1 < len(words) {
			i++
			word += "=" + words[i]
		}
		added = append(added, word)
	}
	return added
}

var valueOptions = []string{
	"-backend-config", "-exclude", "-lock-timeout", "-lockfile", "-out", "-parallelism", "-plugin-dir", "-replace",
	"-state", "-state-out", "-backup", "-target", "-var", "-var-file",
}
