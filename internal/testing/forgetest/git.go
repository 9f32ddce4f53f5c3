package forgetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// gitEnviron shuts out the machine's git config.
func gitEnviron() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"GIT_CONFIG_NOSYSTEM=1",
		"GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_TERMINAL_PROMPT=0",
		"GIT_AUTHOR_NAME=" + Author, "GIT_AUTHOR_EMAIL=author@example.com",
		"GIT_COMMITTER_NAME=forge", "GIT_COMMITTER_EMAIL=forge@example.com",
	}
}

// gitDir is a bare repository, or a work tree of one.
type gitDir string

func initBare(ctx context.Context, dir string) (gitDir, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	_, err := gitDir(dir).run(ctx, "init", "--bare", "--template=", "--initial-branch="+mainBranch)
	return gitDir(dir), err
}

func (g gitDir) run(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, "", args...)
}

func (g gitDir) feed(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "gc.auto=0", "-c", "maintenance.auto=false"}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = string(g), gitEnviron(), strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}

// ask runs a command that says no with exit code 1.
func (g gitDir) ask(ctx context.Context, args ...string) (bool, error) {
	_, err := g.run(ctx, args...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return false, nil
	}
	return err == nil, err
}

// Submodule returns the content that makes a path a submodule at a commit.
func Submodule(commit string) string { return submoduleMark + commit }

const submoduleMark = "\x00submodule "

// commit writes files on top of parent, which may be empty, and points ref at the result.
func (g gitDir) commit(ctx context.Context, ref, parent string, files Files) (string, error) {
	var stream strings.Builder
	data := func(text string) { fmt.Fprintf(&stream, "data %d\n%s\n", len(text), text) }
	now := time.Now()
	fmt.Fprintf(&stream, "commit %s\nmark :1\ncommitter %s <author@example.com> %d +0000\n", ref, Author, now.Unix())
	// The time keeps two equal changes within a second from being one commit.
	data("Change files\n\n" + now.Format(time.RFC3339Nano))
	if parent != "" {
		fmt.Fprintf(&stream, "from %s\n", parent)
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		content, mode := files[path], "100644"
		if content == Deleted {
			fmt.Fprintf(&stream, "D %s\n", strconv.Quote(path))
			continue
		}
		if commit, ok := strings.CutPrefix(content, submoduleMark); ok {
			fmt.Fprintf(&stream, "M 160000 %s %s\n", commit, strconv.Quote(path))
			continue
		}
		if target, ok := strings.CutPrefix(content, symlinkMark); ok {
			content, mode = target, "120000"
		} else if strings.HasPrefix(content, "#!") {
			mode = "100755"
		}
		fmt.Fprintf(&stream, "M %s inline %s\n", mode, strconv.Quote(path))
		data(content)
	}
	stream.WriteString("\nget-mark :1\n")
	return g.feed(ctx, stream.String(), "fast-import", "--quiet", "--force")
}

func (g gitDir) setRef(ctx context.Context, ref, commit string) error {
	_, err := g.run(ctx, "update-ref", ref, commit)
	return err
}

func (g gitDir) conflicts(ctx context.Context, base, head string) (bool, error) {
	clean, err := g.ask(ctx, "merge-tree", "--write-tree", base, head)
	return !clean, err
}

// merge returns the commit in which head lands on base. It moves no ref.
func (g gitDir) merge(ctx context.Context, base, head string, style MergeStyle, fastForwards bool) (string, error) {
	if style == Rebase {
		return g.rebase(ctx, base, head, fastForwards)
	}
	tree, err := g.run(ctx, "merge-tree", "--write-tree", base, head)
	if err != nil {
		return "", err
	}
	if style == Squash {
		return g.run(ctx, "commit-tree", "-m", "Squash "+head, "-p", base, tree)
	}
	return g.run(ctx, "commit-tree", "-m", "Merge "+head, "-p", base, "-p", head, tree)
}

func (g gitDir) rebase(ctx context.Context, base, head string, fastForwards bool) (landed string, err error) {
	tree := g + ".rebase"
	if _, err := g.run(ctx, "worktree", "add", "--detach", string(tree), head); err != nil {
		return "", err
	}
	defer func() {
		_, removeErr := g.run(context.WithoutCancel(ctx), "worktree", "remove", "--force", string(tree))
		err = errors.Join(err, removeErr)
	}()
	args := []string{"rebase", base}
	if !fastForwards {
		args = append(args, "--force-rebase")
	}
	if _, err := tree.run(ctx, args...); err != nil {
		return "", err
	}
	return tree.run(ctx, "rev-parse", "HEAD")
}
