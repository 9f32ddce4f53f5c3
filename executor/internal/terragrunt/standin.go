package terragrunt

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

const (
	// standInName is the name of a link to this very program.
	standInName    = "sluice-engine"
	socketVariable = "SLUICE_ENGINE_SOCKET"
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
	conn, err := new(net.Dialer).DialContext(ctx, "unix", os.Getenv(socketVariable))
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
