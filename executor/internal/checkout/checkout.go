// Package checkout makes a run's own copy of a repository, and keeps the paths
// that a stack names inside it.
package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/executor/internal/disk"
	"github.com/sluice/sluice/executor/internal/failure"
	"github.com/sluice/sluice/executor/internal/sandbox"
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
	if err := sandbox.Child(cmd.Run); err != nil {
		return "", fmt.Errorf("git: %w\n%s%s", err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// submoduleTrailer is how the message of a commit names a submodule whose files
// are in the commit's own tree: its commit, path, git directory and commit's text.
const submoduleTrailer = "Sluice-Submodule: %s %q %q %q\n"

// addSubmoduleRepos gives each submodule the .git that it has in a developer's
// checkout. Else git would answer there for the outer repository, and a fileset would lack a file.
func addSubmoduleRepos(ctx context.Context, root string) error {
	if !disk.Exists(filepath.Join(root, ".gitmodules")) {
		return nil
	}
	message, err := gitOutput(ctx, "", "-C", root, "cat-file", "commit", "HEAD")
	if err != nil {
		return err
	}
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	for line := range strings.Lines(message) {
		var commit, dir, gitDir, object string
		if _, err := fmt.Sscanf(line, submoduleTrailer, &commit, &dir, &gitDir, &object); err != nil || object == "" {
			continue
		}
		// A hook may have removed it.
		if info, err := top.Lstat(dir); err != nil || !info.IsDir() || !filepath.IsLocal(gitDir) {
			continue
		}
		if err := addRepo(ctx, top, dir, filepath.Join(".git", gitDir), commit, object); err != nil {
			return fmt.Errorf("the submodule %s: %w", dir, err)
		}
	}
	return nil
}

// addRepo makes a shallow repository that has the commit, and borrows its files from the checkout's own.
func addRepo(ctx context.Context, top *os.Root, dir, gitDir, commit, object string) error {
	toGitDir, err := filepath.Rel(dir, gitDir)
	if err != nil {
		return err
	}
	toObjects, err := filepath.Rel(filepath.Join(gitDir, "objects"), ".git/objects")
	if err != nil {
		return err
	}
	write := func(name, line string) error { return top.WriteFile(name, []byte(line+"\n"), 0o666) }
	err = errors.Join(
		top.MkdirAll(gitDir+"/objects/info", 0o777), top.MkdirAll(gitDir+"/refs", 0o777),
		write(gitDir+"/objects/info/alternates", toObjects), write(gitDir+"/HEAD", commit), write(gitDir+"/shallow", commit),
		write(dir+"/.git", "gitdir: "+toGitDir),
	)
	if err != nil {
		return err
	}
	inside := filepath.Join(top.Name(), dir)
	if _, err := gitOutput(ctx, object, "-C", inside, "hash-object", "-w", "-t", "commit", "--literally", "--stdin"); err != nil {
		return err
	}
	tree, err := gitOutput(ctx, "", "-C", top.Name(), "rev-parse", "HEAD:"+dir)
	if tree = strings.TrimSpace(tree); err != nil {
		return nil //nolint:nilerr // A submodule with no files has no tree.
	}
	// With LFS files or submodules of its own, the tree that its commit names is not at hand.
	if own, _, _ := strings.Cut(strings.TrimPrefix(object, "tree "), "\n"); own != tree {
		if err := git(ctx, "-C", inside, "update-ref", "refs/replace/"+own, tree); err != nil {
			return err
		}
	}
	return git(ctx, "-C", inside, "read-tree", tree)
}
