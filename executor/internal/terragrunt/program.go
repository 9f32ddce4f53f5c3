// Package terragrunt runs Terragrunt with a stand-in for its engine.
//
// Terragrunt prepares a unit's directory, variables and credentials, and runs its
// hooks. Whenever it calls the engine, the stand-in hands that call back to the
// supervisor. The engine thus stays the supervisor's own child, which Terragrunt
// can neither signal, retry nor reword.
package terragrunt

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
)

const name = "terragrunt"

var renderCommand = regexp.MustCompile(`(?m)^\s+render\s`)

// Program is a terragrunt binary, and how it spells things. That is read from its
// help, since some builds do not know their own version.
type Program struct {
	Path string `json:"path"`
	// LongNames is set when it reads TERRAGRUNT_* variables and not TG_* ones.
	LongNames bool `json:"long_names,omitempty"`
	// RenderJSON is set when it has render-json and not render.
	RenderJSON bool `json:"render_json,omitempty"`
}

// Find gives the program on PATH, or else the newest under the data directory.
// It is asked in dir, where a version manager's shim may answer differently.
func Find(ctx context.Context, dataDir, dir string) (Program, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		path = newestInstalled(filepath.Join(dataDir, "engines", name))
	}
	if path == "" {
		return Program{}, failure.New("the stack is a Terragrunt unit, and there is no terragrunt; put one on PATH or at engines/terragrunt/<version>/terragrunt in the data directory")
	}
	cmd := exec.CommandContext(ctx, path, "--help")
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, withoutSettings(os.Environ()), strayPatience
	help, err := cmd.Output()
	if err != nil {
		return Program{}, failure.Wrap(err, "terragrunt does not run")
	}
	return Program{Path: path, LongNames: !strings.Contains(string(help), "$TG_"), RenderJSON: !renderCommand.Match(help)}, nil
}

func newestInstalled(dir string) (path string) {
	entries, _ := os.ReadDir(dir) // Most servers have no such directory.
	var newest *version.Version
	for _, entry := range entries {
		candidate := filepath.Join(dir, entry.Name(), name)
		v, err := version.NewVersion(entry.Name())
		if err == nil && disk.Exists(candidate) && (newest == nil || v.GreaterThan(newest)) {
			path, newest = candidate, v
		}
	}
	return path
}
