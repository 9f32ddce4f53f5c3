// Package checkout makes a run's own copy of a repository, and keeps the paths
// that a stack names inside it.
package checkout

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/contain"
	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
)

// Create checks the commit out at root, which must have no symlinks in its path.
// The history is borrowed from gitDir; its configuration and hooks are not.
func Create(ctx context.Context, gitDir, commit, root string) error {
	gitDir, err := filepath.Abs(gitDir)
	if err == nil {
		err = git(ctx, "clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", gitDir, root)
	}
	if err == nil {
		err = git(ctx, "-C", root, "checkout", "--quiet", "--detach", commit+"^{commit}", "--")
	}
	if err == nil {
		err = addSubmoduleRepos(ctx, root)
	}
	if err != nil {
		return failure.Wrap(disk.Blame(err, filepath.Dir(root)), "cannot check out commit %.12s", commit)
	}
	return nil
}

func git(ctx context.Context, args ...string) error {
	_, err := gitOutput(ctx, "", args...)
	return err
}

func gitOutput(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=" + os.DevNull}, args...)...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_ATTR_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0",
	}
	cmd.WaitDelay = time.Second
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	// A plan may have given the checkout's git commands to run.
	if err := contain.Child(cmd.Run); err != nil {
		return "", fmt.Errorf("git: %w\n%s%s", err, &stdout, &stderr)
	}
	return stdout.String(), nil
}
