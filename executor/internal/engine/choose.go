// Package engine finds Terraform or OpenTofu and drives it through terraform-exec.
package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/sluice/sluice/executor/internal/failure"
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

// requirement is what a stack asks of its engine's version.
type requirement struct {
	exact       *version.Version
	constraints version.Constraints
	words       []string
}

func requirementOf(def stack.Definition) (requirement, error) {
	oldest := ">= 0.13"
	if def.Engine == stack.Tofu {
		oldest = ">= 1.6"
	}
	r := requirement{words: append(slices.Clone(def.Constraints), oldest)}
	for _, text := range r.words {
		parsed, err := version.NewConstraint(text)
		if err != nil {
			return r, failure.New("%q is not a version constraint", text)
		}
		r.constraints = append(r.constraints, parsed...)
	}
	if def.Version == "" {
		return r, nil
	}
	exact, err := version.NewVersion(def.Version)
	if err != nil {
		return r, failure.New("%q is not a version", def.Version)
	}
	if !r.allows(exact) {
		return r, failure.New("the stack names %s %s, but the version must be %s", def.Engine, def.Version, r)
	}
	r.exact, r.words = exact, []string{def.Version}
	return r, nil
}

// allows judges a pre-release by its core version, as the engines do.
func (r requirement) allows(v *version.Version) bool {
	return r.constraints.Check(v.Core()) && (r.exact == nil || r.exact.Equal(v))
}

func (r requirement) String() string { return strings.Join(r.words, ", ") }

// Choose gives the engine on PATH if it suits the stack, or else the newest one
// that does under the data directory.
//
// The version is asked in the stack's directory, where a version manager's shim
// may answer differently. terraform-exec needs that answer for init and keeps it.
func Choose(ctx context.Context, setup Setup, dataDir string, def stack.Definition) (*CLI, error) {
	need, err := requirementOf(def)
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
		case need.allows(have):
			return cli, nil
		default:
			onPath = "PATH has " + have.String()
		}
	}

	path, want := newestInstalled(filepath.Join(dataDir, "engines", name), name, need)
	if want == nil {
		return nil, failure.Wrap(pathErr, "no %s matches %s (%s); put one at engines/%[1]s/<version>/%[1]s in the data directory", name, need, onPath)
	}
	setup.Log.Printf("the stack needs %s %s, and %s", name, need, onPath)
	cli, have, err := probe(ctx, setup, def.Engine, path)
	if err == nil && !have.Equal(want) {
		return nil, failure.New("engines/%s/%s in the data directory holds version %s; replace it", name, want.Original(), have)
	}
	return cli, err
}

func newestInstalled(dir, name string, need requirement) (path string, newest *version.Version) {
	entries, _ := os.ReadDir(dir) // Most servers have no such directory.
	for _, entry := range entries {
		v, err := version.NewVersion(entry.Name())
		if err != nil || !need.allows(v) || v.Prerelease() != "" && need.exact == nil {
			continue
		}
		candidate := filepath.Join(dir, entry.Name(), name)
		if _, err := os.Stat(candidate); err == nil && (newest == nil || v.GreaterThan(newest)) {
			path, newest = candidate, v
		}
	}
	return path, newest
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
