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
	"regexp"
	"strings"

	"github.com/sluice/sluice/executor/internal/contain"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/install"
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

// Find gives the program on PATH if it has the wanted version, or else one from
// the installer. It is asked in dir, where a version manager's shim may answer differently.
func Find(ctx context.Context, installer install.Installer, wanted, dir string) (Program, error) {
	path, err := locate(ctx, installer, wanted, dir)
	if err != nil {
		return Program{}, err
	}
	cmd := exec.CommandContext(ctx, path, "--help")
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, withoutSettings(os.Environ()), strayPatience
	help, err := contain.Output(cmd)
	if err != nil {
		return Program{}, failure.Wrap(err, "terragrunt does not run")
	}
	return Program{Path: path, LongNames: !strings.Contains(string(help), "$TG_"), RenderJSON: !renderCommand.Match(help)}, nil
}

func locate(ctx context.Context, installer install.Installer, wanted, dir string) (string, error) {
	need, err := installer.Require(ctx, install.Terragrunt, wanted, nil)
	if err != nil {
		return "", err
	}
	if path, err := exec.LookPath(name); err == nil {
		if wanted == "" {
			return path, nil
		}
		if have, err := install.VersionOf(ctx, install.Terragrunt, path, dir); err == nil && need.Allows(have) {
			installer.Printf("using %s %s", name, have)
			return path, nil
		}
	}
	path, chosen, err := installer.Provide(ctx, need)
	if err == nil {
		installer.Printf("using %s %s", name, chosen)
	}
	return path, err
}
