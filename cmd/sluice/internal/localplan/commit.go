package localplan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// commitFiles makes a bare repository at gitDir, and in it a commit of root's
// files byte for byte. It only reads root's own repository, if there is one.
func commitFiles(ctx context.Context, gitDir, root string, files []string) (string, error) {
	past := historyOf(ctx, root)
	if _, err := runGit(ctx, root, "", "init", "--bare", "--template=", "--object-format="+past.format, gitDir); err != nil {
		return "", err
	}
	err := errors.Join(
		writeFile(filepath.Join(gitDir, "objects", "info", "alternates"), past.objects+"\n"),
		writeFile(filepath.Join(gitDir, "info", "attributes"), "* -text -filter -ident -working-tree-encoding\n"),
	)
	if err != nil {
		return "", err
	}
	inScratch := func(stdin string, args ...string) (string, error) {
		return runGit(ctx, root, stdin, append([]string{"--git-dir=" + gitDir, "--work-tree=" + root, "-c", "core.looseCompression=0"}, args...)...)
	}
	if _, err := inScratch(strings.Join(files, "\x00"), "update-index", "--add", "--remove", "-z", "--stdin"); err != nil {
		return "", err
	}
	tree, err := inScratch("", "write-tree")
	if err != nil {
		return "", err
	}
	args := []string{"-c", "user.name=Sluice", "-c", "user.email=sluice@localhost", "commit-tree", "-m", "The work tree", tree}
	if past.head != "" {
		args = append(args, "-p", past.head)
	}
	return inScratch("", args...)
}

// history is what a commit borrows from a checkout, since Terragrunt configs call git.
type history struct{ format, objects, head string }

// historyOf returns none for a plain directory, an unborn branch or a shallow clone.
func historyOf(ctx context.Context, root string) history {
	out, err := runGit(ctx, root, "", "rev-parse", "--is-shallow-repository", "--show-object-format", "--path-format=absolute", "--git-path", "objects", "HEAD")
	if lines := strings.Split(out, "\n"); err == nil && len(lines) == 4 && lines[0] == "false" {
		return history{format: lines[1], objects: lines[2], head: lines[3]}
	}
	return history{format: "sha1"}
}

func writeFile(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(text), 0o600)
}

func runGit(ctx context.Context, dir, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
