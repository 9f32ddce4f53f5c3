// Package engine finds Terraform or OpenTofu and drives it through terraform-exec.
package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/install"
	"github.com/sluice/sluice/internal/stack"
)

// Binary is the program that made a plan.
type Binary struct {
	Engine  stack.Engine `json:"engine"`
	Path    string       `json:"path"`
	Version string       `json:"version"`
	// Size and Modified spare an apply from asking for the version again.
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified"`
}

func (b Binary) atLeast(minimum string) bool {
	have, err := version.NewVersion(b.Version)
	return err == nil && have.Core().GreaterThanOrEqual(version.Must(version.NewVersion(minimum)))
}

// Choose gives the engine on PATH if it suits the stack, or else one from the installer.
//
// The version is asked in the stack's directory, where a version manager's shim
// may answer differently. terraform-exec needs that answer for init and keeps it.
func Choose(ctx context.Context, setup Setup, installer install.Installer, def stack.Definition) (*CLI, error) {
	need, err := installer.Require(ctx, install.Tool(def.Engine), def.Version, def.Constraints)
	if err != nil {
		return nil, err
	}
	name := string(def.Engine)
	onPath := "PATH has none"
	var pathErr error
	if path, err := exec.LookPath(name); err == nil {
		cli, have, err := probe(ctx, setup, def.Engine, path)
		switch {
		case err != nil:
			onPath, pathErr = "the one on PATH does not run", err
		// A build from source, as some distributions ship, calls itself "-dev".
		case need.Allows(have), have.Prerelease() == "dev" && need.Allows(have.Core()):
			return cli, nil
		default:
			onPath = "PATH has " + have.String()
		}
	}

	setup.Log.Printf("the stack needs %s %s, and %s", name, need, onPath)
	path, want, err := installer.Provide(ctx, need)
	if err != nil {
		return nil, failure.Wrap(pathErr, "%v (%s)", err, onPath)
	}
	cli, have, err := probe(ctx, setup, def.Engine, path)
	if err == nil && !have.Equal(want) {
		return nil, failure.New("engines/%s/%s in the data directory holds version %s; replace it", name, want.Original(), have)
	}
	return cli, err
}

func probe(ctx context.Context, setup Setup, engine stack.Engine, path string) (*CLI, *version.Version, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, fmt.Errorf("finding %s: %w", engine, err)
	}
	cli, err := newCLI(setup, Binary{Engine: engine, Path: path, Size: info.Size(), Modified: info.ModTime()})
	if err != nil {
		return nil, nil, err
	}
	have, err := cli.version(ctx)
	if err != nil {
		return nil, nil, err
	}
	cli.binary.Version = have.String()
	return cli, have, nil
}

func (c *CLI) version(ctx context.Context) (have *version.Version, err error) {
	err = c.run(ctx, command{name: "version"}, func(ctx context.Context) (err error) {
		have, _, err = c.tf.Version(ctx, false)
		return err
	})
	return have, err
}

// Reopen gives the engine that made a plan, provided it still has that version.
func Reopen(ctx context.Context, setup Setup, planned Binary) (*CLI, error) {
	info, err := os.Stat(planned.Path)
	if err != nil {
		return nil, failure.Wrap(err, "%s %s, which made the plan, is gone; plan again", planned.Engine, planned.Version)
	}
	if info.Size() == planned.Size && info.ModTime().Equal(planned.Modified) {
		return newCLI(setup, planned)
	}
	cli, have, err := probe(ctx, setup, planned.Engine, planned.Path)
	if err == nil && have.String() != planned.Version {
		return nil, failure.New("%s has changed from %s to %s since the plan; plan again", planned.Engine, planned.Version, have)
	}
	return cli, err
}
